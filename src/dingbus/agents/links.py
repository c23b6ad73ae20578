"""What `dingbus connect` does: a recipient on the bus, and hooks in the agent's settings."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dingbus import settings
from dingbus.agents import bus_address, folders, hook_file, pi_extension, waiter
from dingbus.errors import Refused
from dingbus.model.names import name_key
from dingbus.model.recipient import Recipient
from dingbus.operations.recipients import add as declare
from dingbus.store.backend.store import Store
from dingbus.store.recipients import host_name, recipients
from dingbus.store.stats import heartbeats

_TRANSPORTS: dict[str, dict[str, Any]] = {
    "claude": {"claude": True},
    "codex": {"codex": "auto"},
    "pi": {"pi": True},
}
_FILES_IN_FOLDER = {"claude": folders.SETTINGS, "pi": pi_extension.FILE}
_EVENTS = {
    "claude": ("SessionStart", "UserPromptSubmit", "Stop", "StopFailure", "SessionEnd"),
    "codex": ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"),
}
# An interrupted turn has no Stop, so each prompt starts a waiter too.
_WAITING_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
_HOOK_SECONDS = 30
_LONGEST_CODEX_SESSION_END = 3


@dataclass(frozen=True)
class Link:
    """One program, started in one folder, as one recipient."""

    program: str
    name: str
    folder: Path

    @property
    def file(self) -> Path:
        if self.program in _FILES_IN_FOLDER:
            return self.folder / _FILES_IN_FOLDER[self.program]
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "hooks.json"

    def hooks(self) -> hook_file.Hooks:
        return {event: [{"hooks": self._hooks_on(event)}] for event in _EVENTS[self.program]}

    def extension(self) -> str:
        return pi_extension.text(self._command())

    def make(
        self, store: Store, given: Mapping[str, Any], warn: Callable[[str], None] = lambda _: None
    ) -> bool:
        """`given` are more options of the recipient. Says whether anything changed."""
        self._refuse_a_second_recipient()
        bus_address.check()
        host_name.recall(store)
        options = {**_TRANSPORTS[self.program], "dir": str(self.folder), "host": settings.host()}
        outcome, before, after = declare(store, self.name, {**given, **options}, warn=warn)
        bus_address.remember(self.name)
        has_new_hooks = self._install()
        if other := self._other_folder(before):
            warn(f"{after.name} has hooks in {other} too, so a session there may get its mail.")
        return has_new_hooks or outcome != "unchanged"

    def remove(self, store: Store) -> bool:
        """Says whether anything changed. The hooks go first, even if Redis is away."""
        had_hooks = self._uninstall()
        found = recipients.find(store, self.name)
        if not found or found.transport != self.program:
            return had_hooks
        if not had_hooks and found.dir != str(self.folder):
            raise Refused(
                "connected_elsewhere",
                f"{found.name} has no hooks in {self.file}. It is connected in {found.dir} on "
                f"{found.host}: run this there, or give --dir.",
            )
        if self._other_folder(found):  # These hooks were a copy, or had been left behind.
            return had_hooks
        bus_address.forget(self.name)
        if found.status == "retired":
            return had_hooks
        recipients.add(store, self.name, {self.program: None})
        return True

    def next_steps(self, store: Store) -> list[str]:
        steps = [f"Start {self.program} in {self.folder}."]
        if is_started := recipients.get(store, self.name).starts_agent:
            steps = [f"While no session is open in {self.folder}, mail starts {self.program}."]
        if self.program == "pi":
            steps.append("Trust the folder when it asks. If it is running, type /reload.")
        elif hook_file.read(self.file).get("disableAllHooks"):
            steps.append(f"No hook runs while disableAllHooks is set in {self.file}.")
        if self.program == "codex":
            steps.append(
                "Trust the new hooks when it asks. It can be woken after its first prompt."
            )
        if self.program == "codex" or is_started:
            if not heartbeats.is_alive(store, "worker", settings.host()):
                verb = "starts" if is_started else "wakes"
                steps.append(f"A worker {verb} it: run `dingbus up --detach` on this host.")
            if not shutil.which(self.program):
                steps.append(
                    f"{self.program} is not on this PATH, and the worker needs it on its own."
                )
        return steps

    def _other_folder(self, recipient: Recipient | None) -> str | None:
        """The recipient's declared folder, if that is not this one and has hooks of its own."""
        file = _FILES_IN_FOLDER.get(self.program)
        if not file or not recipient or recipient.dir in (None, str(self.folder)):
            return None
        has_hooks = hook_file.mentions(str(recipient.dir) / file, self.name)
        return recipient.dir if has_hooks else None

    def _install(self) -> bool:
        if self.program == "pi":
            return pi_extension.install(self.file, self._command())
        return self._replace_hooks(self.hooks())

    def _uninstall(self) -> bool:
        if self.program == "pi":
            return pi_extension.remove(self.file, self.name)
        return self._replace_hooks({})

    def _replace_hooks(self, hooks: hook_file.Hooks) -> bool:
        is_codex = self.program == "codex"
        return hook_file.replace(self.file, name_key(self.name), hooks, keeps_places=is_codex)

    def _hooks_on(self, event: str) -> list[dict[str, Any]]:
        is_hurried = (self.program, event) == ("codex", "SessionEnd")
        timeout = _LONGEST_CODEX_SESSION_END if is_hurried else _HOOK_SECONDS
        hooks = [{"type": "command", "command": self._command(), "timeout": timeout}]
        if self.program == "claude" and event in _WAITING_EVENTS:
            hooks.append(
                {
                    "type": "command",
                    "command": self._command("--wait"),
                    "asyncRewake": True,
                    "timeout": waiter.HOOK_SECONDS,
                    # Without these, the DING is worded as a hook's error.
                    "rewakeMessage": "Your inbox:",
                    "rewakeSummary": "DING from dingbus",
                }
            )
        return hooks

    def _command(self, *flags: str) -> str:
        words = [*bus_address.PROGRAM, "hook", self.program, "--as", name_key(self.name), *flags]
        words += ["--home", str(settings.home())]
        if self.program != "claude":  # Codex's file serves every folder, and pi's may be copied.
            words += ["--dir", str(self.folder)]
        # With exec the hook is the agent's own child, and so can tell when the agent is gone.
        return "exec " + shlex.join(words)

    def _recipients_here(self) -> set[str]:
        if self.program == "pi":
            return pi_extension.owners(self.file)
        [(_, own_folder)] = hook_file.owners(self.hooks())
        owners = hook_file.owners(hook_file.read(self.file).get("hooks") or {})
        return {name for name, folder in owners if folder == own_folder}

    def _refuse_a_second_recipient(self) -> None:
        for name in self._recipients_here():
            if name != name_key(self.name):
                raise Refused(
                    "already_connected",
                    f"{self.program} in {self.folder} is already {name}. Use another folder, or "
                    f"run `dingbus connect {self.program} --as {name} --remove` first.",
                    recipient=name,
                )
