"""What a run leaves for the checker. Times are seconds on the clock that all containers share."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

CLOCK_PREFIX = "clock-"
# The troublesome neighbours in config/dingbus.toml.
BACKLOG, DIGEST, CRASHER = "backlog-a", "digest-b", "crasher-c"
CRASHER_TIMEOUT = 3
# The one with concurrency.
WIDE = "wide-b"


def host_of(recipient: str) -> str:
    """Recipient `a` and recipient `backlog-a` are on host `a`."""
    return recipient.rpartition("-")[2]


def group_of(recipient: str, event_id: str) -> str | None:
    """Most of the concurrent recipient's events are in one of a few groups."""
    number = int(event_id) % 7 if recipient == WIDE else 0
    return str(number % 4) if number else None


class Stalled(Exception):
    """The bus did not recover. The history up to here shows how."""


class Event(NamedTuple):
    """What a producer handed in, or a slot of a source, and what was said about it."""

    recipient: str
    source: str
    event_id: str
    due: float
    is_promised: bool  # If not, it may be in the inbox or not.
    receipts: list[str]  # The message id in each answer. A spooled webhook has none.
    answered_at: float | None = None  # A slot has no answer, and waits from when it is due.


class Stored(NamedTuple):
    id: str
    recipient: str
    source: str
    event_id: str


class Ding(NamedTuple):
    id: str
    recipient: str
    source: str
    event_id: str
    body: str
    at: float
    began: float | None = None  # Of a handler that takes its time, and ended at `at`.


class Fault(NamedTuple):
    name: str
    recipients: list[str]  # Those of the hosts that it strikes.
    start: float
    end: float


class Reported(NamedTuple):
    """A fault that `doctor` reported at one moment, with what it named."""

    at: float
    check: str
    recipient: str | None = None
    host: str | None = None
    source: str | None = None


@dataclass
class History:
    events: list[Event] = field(default_factory=list)
    inboxes: list[Stored] = field(default_factory=list)  # Each in its own order.
    dings: list[Ding] = field(default_factory=list)  # In the order that they happened.
    faults: list[Fault] = field(default_factory=list)
    reported: list[Reported] = field(default_factory=list)
    # A coalesced DING names no message, so these are the ones that the bus never marked delivered.
    left_out: list[Stored] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        kinds = {"events": Event, "inboxes": Stored, "dings": Ding, "faults": Fault}
        kinds |= {"reported": Reported, "left_out": Stored}
        return cls(**{name: [kinds[name](*row) for row in rows] for name, rows in saved.items()})
