"""A worker's side of waking an agent: `agents/wake.lua`."""

from dataclasses import dataclass
from typing import Any, Literal

from dingbus.errors import NotNow
from dingbus.store.backend.steps import Steps, script
from dingbus.store.backend.store import Store

_REASONS_TO_WAIT = {
    b"read": "it was read in the meantime",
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


def go_ahead(store: Store, recipient_key: str) -> Wake | None:
    """None if a DING that is still queued will do; raises NotNow for a delay."""
    outcome, *values = store.run(_wake(recipient_key, "ask"))
    if outcome == b"ring":
        unread, session, asked_at = values
        return Wake(store, recipient_key, unread, session.decode(), asked_at)
    if outcome == b"covered":
        return None
    raise NotNow(_REASONS_TO_WAIT[outcome])
