"""A tmux pane: reading its screen, and typing into it."""

import os
import re
import time
from collections.abc import Mapping

from dingbus.model.text import decode
from dingbus.runtime import commands
from dingbus.workers.ding import Failed
from dingbus.workers.terminal.screen import Screen

_SECONDS_AFTER_A_KEY = 3
_SCREEN_BYTES = 1_000_000
_SHELL = re.compile(r"-?((a|ba|c|da|fi|k|mk|pw|tc|xon|z)?sh|nu|elvish|login)")
_BAD_STATES = {
    "pane_dead": "the pane's program has ended",
    "pane_in_mode": "the pane is in copy mode",
    "pane_input_off": "the pane's input is switched off",
    "pane_synchronized": "keys to the pane would go to its neighbours too",
}
_ENTERED = "@dingbus_entered"


class Tmux:
    """The server that the `tmux` command reaches with this environment."""

    def __init__(self, env: Mapping[str, str], timeout: float) -> None:
        self._env, self._timeout = env, timeout

    def __call__(self, *arguments: str) -> list[str]:
        return self.run("tmux", "-u", *arguments)

    def run(self, *command: str) -> list[str]:
        try:
            finished = commands.run(
                command, env=self._env, timeout=self._timeout, output_limit=_SCREEN_BYTES
            )
        except FileNotFoundError:
            raise Failed(f"{command[0]} is not on the worker's PATH") from None
        if finished.status != 0:
            raise Failed(f"{command[0]}: {finished.error_tail or finished.describe()}")
        return decode(finished.output).split("\n")[:-1]


class Pane:
    def __init__(self, tmux: Tmux, pane_id: str) -> None:
        self._tmux, self.id = tmux, pane_id

    def screen(self) -> Screen:
        capture = ("capture-pane", "-p", "-t", self.id)
        *lines, cursor = self._tmux(*capture, ";", *self._display("cursor_x", "cursor_y"))
        return Screen(lines, *map(int, cursor.split("\t")))

    def shell(self) -> str | None:
        """The shell that would get the keys, if no program runs in it."""
        terminal, program = self._facts("pane_tty", "pane_current_command")
        is_at_shell = _SHELL.fullmatch(program) and not self._wraps_a_program(terminal)
        return program if is_at_shell else None

    def reason_to_wait(self) -> str | None:
        """Why keys must not go there now, whatever its screen shows."""
        for value, reason in zip(self._facts(*_BAD_STATES), _BAD_STATES.values(), strict=True):
            if value not in ("", "0"):
                return reason
        if shell := self.shell():
            return f"the pane is at a shell ({shell}), so nobody is listening"
        return "somebody is typing in the pane" if self._was_just_typed_in() else None

    def paste(self, text: str) -> None:
        buffer = f"dingbus-{os.urandom(4).hex()}"
        paste = ("paste-buffer", "-p", "-d", "-b", buffer, "-t", self.id)
        self._tmux("set-buffer", "-b", buffer, text, ";", *self._set_entered(""), ";", *paste)

    def press_enter(self) -> None:
        self._tmux(*self._set_entered("1"), ";", "send-keys", "-t", self.id, "Enter")

    def has_had_enter(self) -> bool:
        """Since the last paste. The pane keeps this, so it outlives the worker."""
        return self._facts(_ENTERED) == ["1"]

    def _set_entered(self, value: str) -> tuple[str, ...]:
        return "set-option", "-p", "-t", self.id, _ENTERED, value

    def _facts(self, *names: str) -> list[str]:
        [line] = self._tmux(*self._display(*names))
        return line.split("\t", len(names) - 1)

    def _display(self, *names: str) -> tuple[str, ...]:
        return "display", "-p", "-t", self.id, "\t".join(f"#{{{name}}}" for name in names)

    def _was_just_typed_in(self) -> bool:
        clients = self._tmux("list-clients", "-F", "#{pane_id} #{client_activity}")
        return any(
            pane == self.id and time.time() - int(at) < _SECONDS_AFTER_A_KEY
            for pane, at in map(str.split, clients)
        )

    def _wraps_a_program(self, terminal: str) -> bool:
        """tmux names the script that started an agent, not the agent."""
        try:
            processes = self._tmux.run("ps", "-o", "stat=", "-o", "comm=", "-t", terminal)
        except Failed:
            return False
        return any(
            "+" in state and not _SHELL.fullmatch(path.rpartition("/")[2])
            for state, path in (line.strip().split(maxsplit=1) for line in processes)
        )
