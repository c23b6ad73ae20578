"""Which pane a recipient's `tmux` option stands for.

To tmux, a session or a window means the pane that has the focus, and a split renumbers panes. So
the pane in which the program was first seen is remembered, in an option of its tmux session.
"""

import os
from contextlib import suppress

from dingbus.errors import NotNow
from dingbus.model.recipient import Recipient
from dingbus.workers.ding import Failed
from dingbus.workers.terminal.pane import Pane, Tmux

_SECONDS_AT_DECLARATION = 3


def find(tmux: Tmux, recipient: Recipient) -> Pane:
    address = _Address(tmux, recipient)
    return address.remembered() or address.choose()


def declare(recipient: Recipient) -> list[str]:
    """Start afresh from the pane that the option names now. Returns warnings."""
    address = _Address(Tmux(os.environ, _SECONDS_AT_DECLARATION), recipient)
    with suppress(Failed):  # The pane need not exist yet.
        address.forget()
        try:
            address.choose()
        except NotNow as doubt:
            return [f"{recipient.name} gets no DING while {doubt}."]
    return []


class _Address:
    def __init__(self, tmux: Tmux, recipient: Recipient) -> None:
        self._tmux, self._given = tmux, str(recipient.tmux)
        self._option = f"@dingbus-{recipient.key}"
        self._advice = f"name its own with `dingbus recipient add {recipient.name} --tmux %ID`"
        session, _, self._window = self._given.partition(":")
        is_id = self._given.startswith(("%", "@"))
        self._session = self._given.partition(".")[0] if is_id else f"{_exactly(session)}:"
        self._target = self._given if is_id else self._session + _exactly(self._window)
        self._is_whole_session = not (is_id or self._window)

    def remembered(self) -> Pane | None:
        kept = "".join(self._tmux("show-options", "-qv", "-t", self._session, self._option))
        if kept.rsplit(" ", 2)[0] != self._given:
            return None
        _, window, pane = kept.rsplit(" ", 2)
        if pane in self._tmux("list-panes", "-a", "-F", "#{pane_id}"):
            return Pane(self._tmux, pane)
        if self._is_whole_session or window == self._candidates()[0][0]:
            raise Failed(
                f"its pane {pane} has closed, and what is left of {self._given} may be another "
                f"program's: {self._advice}"
            )
        return None  # The window was made again.

    def choose(self) -> Pane:
        candidates = self._candidates()
        if len(candidates) > 1:
            listed = ", ".join(f"{pane} runs {program}" for _, pane, program in candidates[:5])
            raise NotNow(f"{self._given} has several panes ({listed}): {self._advice}")
        [(window, pane_id, _)] = candidates
        pane = Pane(self._tmux, pane_id)
        # At a shell, be it the one that runs this command, the program is yet to be started.
        if not (pane.shell() or pane_id == os.environ.get("TMUX_PANE")):
            self._set(f"{self._given} {window} {pane_id}")
        return pane

    def forget(self) -> None:
        self._set("")

    def _set(self, value: str) -> None:
        self._tmux("set-option", "-t", self._session, self._option, value)

    def _candidates(self) -> list[list[str]]:
        """The window, the id and the program of each pane that the option could mean."""
        facts = "#{window_id} #{pane_id} #{pane_current_command}"
        if self._given.startswith("%") or "." in self._target.rpartition(":")[2]:
            # `display` alone would make do with another pane if this one is missing.
            check = ("has-session", "-t", self._target, ";")
            lines = self._tmux(*check, "display", "-p", "-t", self._target, facts)
        else:
            scope = ["-s"] if self._is_whole_session else []
            lines = self._tmux("list-panes", *scope, "-t", self._target, "-F", facts)
        return [line.split(" ", 2) for line in lines]


def _exactly(name: str) -> str:
    """tmux takes `dev` for `dev2` if there is nothing closer, unless a name begins with `=`."""
    return f"={name}" if name[:1].isalnum() else name
