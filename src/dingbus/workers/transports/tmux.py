"""A fixed sentence and one Enter, typed into a tmux pane when that can do no harm."""

import os
import re
import time
from dataclasses import dataclass

from dingbus.errors import NotNow
from dingbus.store import wakes
from dingbus.text import decode
from dingbus.workers import commands, sentence
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.screen import Screen

# An Enter that follows a paste at once is taken for part of it.
_SECONDS_BEFORE_ENTER = 0.5
_SECONDS_AFTER_A_KEY = 3
_SCREEN_BYTES = 1_000_000
_SHELL = re.compile(r"-?((a|ba|c|da|fi|k|mk|pw|tc|xon|z)?sh|nu|elvish|login)")
_ASKS = "the pane shows a question, which an Enter would answer"
_OBSTACLES = {
    "pane_dead": "the pane's program has ended",
    "pane_in_mode": "the pane is in copy mode",
    "pane_input_off": "the pane's input is switched off",
    "pane_synchronized": "keys to the pane would go to its neighbours too",
}
_FACTS = ("pane_id", "pane_tty", "cursor_x", "cursor_y", *_OBSTACLES, "pane_current_command")


def deliver(ding: Ding) -> None:
    recipient = ding.recipient
    pane = _Pane(
        _exactly(str(recipient.tmux)), commands.environment(ding.store, {}), recipient.timeout
    )
    wake = wakes.when_due(ding.store, recipient.key, ding.message.id)
    if wake is None:
        return
    screen = pane.screen_if_free()
    # An earlier try may have been stopped between its paste and its Enter.
    if not screen.has_pasted_ding():
        if screen.has_typing():
            raise NotNow("there is half-typed text in the pane")
        pane.paste(sentence.announcing(wake.unread, recipient.name))
        time.sleep(_SECONDS_BEFORE_ENTER)
        if pane.screen_if_free().has_question_since(screen):
            raise NotNow(_ASKS)
    pane.tmux("send-keys", "-t", pane.target, "Enter")
    wake.record()


def _exactly(target: str) -> str:
    """tmux takes `dev` for `dev2` if there is nothing closer, unless a name begins with `=`."""
    if target.startswith(("%", "@")):
        return target
    session, _, window = target.partition(":")
    return ":".join(f"={part}" if part[:1].isalnum() else part for part in (session, window))


@dataclass
class _Pane:
    target: str
    env: dict[str, str]
    timeout: float

    def screen_if_free(self) -> Screen:
        wanted = "\t".join(f"#{{{name}}}" for name in _FACTS)
        capture = ("capture-pane", "-p", "-t", self.target)
        *lines, last = self.tmux(*capture, ";", "display", "-p", "-t", self.target, wanted)
        facts = dict(zip(_FACTS, last.split("\t", len(_FACTS) - 1), strict=True))
        self.target = facts["pane_id"]  # The Enter must go where the paste went.
        for name, reason in _OBSTACLES.items():
            if facts[name] not in ("", "0"):
                raise NotNow(reason)
        program = facts["pane_current_command"]
        if _SHELL.fullmatch(program) and not self._wraps_a_program(facts["pane_tty"]):
            raise NotNow(f"the pane is at a shell ({program}), so nobody is listening")
        screen = Screen(lines, int(facts["cursor_x"]), int(facts["cursor_y"]))
        if screen.asks_a_question():
            raise NotNow(_ASKS)
        if self._was_just_typed_in():
            raise NotNow("somebody is typing in the pane")
        return screen

    def paste(self, text: str) -> None:
        buffer = f"dingbus-{os.urandom(4).hex()}"
        paste = ("paste-buffer", "-p", "-d", "-b", buffer, "-t", self.target)
        self.tmux("set-buffer", "-b", buffer, text, ";", *paste)

    def tmux(self, *arguments: str) -> list[str]:
        return self._run("tmux", "-u", *arguments)

    def _was_just_typed_in(self) -> bool:
        clients = self.tmux("list-clients", "-F", "#{pane_id} #{client_activity}")
        return any(
            pane == self.target and time.time() - int(at) < _SECONDS_AFTER_A_KEY
            for pane, at in map(str.split, clients)
        )

    def _wraps_a_program(self, terminal: str) -> bool:
        """tmux names the script that started an agent, not the agent."""
        try:
            processes = self._run("ps", "-o", "stat=", "-o", "comm=", "-t", terminal)
        except Failed:
            return False
        return any(
            "+" in state and not _SHELL.fullmatch(path.rpartition("/")[2])
            for state, path in (line.strip().split(maxsplit=1) for line in processes)
        )

    def _run(self, *command: str) -> list[str]:
        try:
            finished = commands.run(
                command, env=self.env, timeout=self.timeout, output_limit=_SCREEN_BYTES
            )
        except FileNotFoundError:
            raise Failed(f"{command[0]} is not on the worker's PATH") from None
        if finished.status != 0:
            raise Failed(f"{command[0]}: {finished.error_tail or finished.describe()}")
        return decode(finished.output).split("\n")[:-1]
