"""A worker's side of waking an agent: `agents/wake.lua`."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from dingbus.errors import NotNow
from dingbus.store.backend.steps import Steps, script
from dingbus.store.backend.store import Store

_REASONS_TO_WAIT = {
    b"read": "it was read in the meantime",
    b"arriving": "more is arriving",
    b"unknown": "no conversation has reported yet: trust the hooks in Codex, and send one prompt",
    b"staged": "it waits for the first prompt (--on-resume stage)",
}


@dataclass(frozen=True)
class Wake:
    """The go-ahead for one wake. `session` is empty unless the agent's hooks have named one."""

    store: Store
    recipient_key: str
    unread: int
    session: str
    asked_at: int

    def record(self) -> None:
        self.store.run(_wake(self.recipient_key, "rung", self.session, self.asked_at))


def _wake(key: str, what: Literal["ask", "rung"], *details: str | int) -> Steps[list[Any]]:
    return script("agents/wake", key, what, *details)


def when_due(store: Store, recipient_key: str, newest_id: str) -> Wake | None:
    """Sit out a burst. None if a DING that is still queued will do; raises NotNow for a delay."""
    while True:
        outcome, *values = store.run(_wake(recipient_key, "ask", newest_id))
        if outcome == b"ring":
            unread, session, asked_at = values
            return Wake(store, recipient_key, unread, session.decode(), asked_at)
        if outcome == b"covered":
            return None
        if outcome != b"wait":
            raise NotNow(_REASONS_TO_WAIT[outcome])
        time.sleep(values[0] / 1000)
