"""What the store remembers of an expectation between two looks. An export holds the same."""

from typing import Annotated, Literal

from pydantic import Field

from dingbus.model.expectation import Stop
from dingbus.store.backup.values import Id, Millis, Model, Whole
from dingbus.store.keys import STAGES

Stage = Annotated[int, Field(ge=0, le=max(STAGES.values()))]


class Sighting(Model):
    """The message that came furthest of those searched. A deleted one has no id and no state."""

    stage: Stage = STAGES["none"]
    at: Millis | None = None
    message_id: Id | None = None
    state: str | None = None
    seen: Whole = 0
    cursor: Id | None = None  # Where to go on, if the window holds more.
    is_retired: bool = False
    pulls: bool = False  # The recipient has no transport.
    fault: str | None = None


class Lapse(Model):
    """An episode of being overdue."""

    deadline: Millis  # The first that was missed.
    start: Millis  # Of the last window that was missed. A message since then can end it.
    stopped: Stop
    message_id: Id | None = None


class Alert(Model):
    kind: Literal["overdue", "recovered"]
    at: Millis
    subject: str
    body: str


class State(Model):
    """The window that is judged next runs from `since` to `slot` plus the grace."""

    since: Millis
    slot: Millis
    met_at: Millis | None = None
    lapse: Lapse | None = None
    search: Sighting | None = None  # One that has not reached the end of its window.
    owed: list[Alert] = Field(default_factory=list)  # Written with the change, and raised after.

    def encode(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
