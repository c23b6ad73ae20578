"""Counts for the whole bus, at a cost that does not grow with the messages stored."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dingbus.model.message import Trace
from dingbus.model.times import format_time, from_millis
from dingbus.store import keys, records
from dingbus.store.backend.steps import Steps, command, operation, pairs, script

MILLIS_IN_HOUR = 3_600_000
_RECIPIENTS_AT_ONCE = 100


@dataclass(frozen=True)
class Traffic:
    """Counts of "accepted", "deduplicated", "delivered" and "failed"; hours count from 1970."""

    totals: Counter[str]
    hourly: Counter[tuple[str, int]]


@operation
def traffic() -> Steps[Traffic]:
    found = Traffic(Counter(), Counter())
    for field, count in pairs((yield from command("HGETALL", keys.COUNTS))).items():
        what, _, hour = field.decode().rpartition(":")
        found.totals[what] += int(count)
        found.hourly[what, int(hour)] = int(count)
    return found


@dataclass(frozen=True)
class Counts:
    """How many messages a recipient holds. `failed` counts the unread whose DING failed."""

    held: int
    unread: int
    read: int
    archived: int
    gone: int
    failed: int
    oldest_waiting_at: datetime | None
    scheduled: int

    def to_json(self) -> dict[str, Any]:
        oldest = self.oldest_waiting_at
        return {**vars(self), "oldest_waiting_at": oldest and format_time(oldest)}


@dataclass(frozen=True)
class Progress:
    """How a recipient's DINGs move. Times are milliseconds on Redis's clock."""

    queued: int = 0
    failed: int = 0  # Counted at the same instant.
    due_at: int | None = None  # When the next DING should start, or the running one end.
    error: str | None = None  # Of its last DING.
    failing_since: int | None = None
    is_alarming: bool = False  # The failures have raised an alert, and the last is recent.
    deferred_since: int | None = None
    under_way: int = 0  # This and the next two are known only of DINGs that go side by side.
    backing_off: int = 0
    failing_group: str | None = None  # Set if others get through.
    is_polled: bool = False  # It has a poll open over HTTP.
    deletion_due_at: int | None = None  # Under `retain`: when the next message is due to go,
    deletion_planned_at: int | None = None  # and when the next step of deleting is.
    fault: str | None = None  # An error that a script met in this recipient's work.


@operation
def counts(names: Sequence[str]) -> Steps[list[Counts]]:
    rows = yield from _each("stats/counts", names)
    return [
        Counts(held, unread, read, archived, gone, failed, from_millis(at) if at else None, later)
        for held, unread, read, archived, gone, failed, at, later in rows
    ]


@operation
def progress(names: Sequence[str]) -> Steps[list[Progress]]:
    rows = yield from _each("stats/queue_progress", names)
    return [Progress(**json.loads(each)) for each in rows]


@operation
def failures(names: Sequence[str], limit: int) -> Steps[dict[str, list[Trace]]]:
    """For each recipient, its oldest unread messages whose DING failed."""
    rows = zip(names, (yield from _each("stats/failures", names, limit)), strict=True)
    return {name: [records.parse(each).trace for each in row] for name, row in rows}


@operation
def warnings(names: Sequence[str]) -> Steps[list[bytes]]:
    """For each recipient, why a DING would have to wait (agents/listeners.lua), or nothing."""
    return _each("stats/warnings", names)


@operation
def weights(names: Sequence[str]) -> Steps[list[int]]:
    """For each recipient, an estimate of the bytes that its messages take."""
    return _each("stats/weights", names)


def _each(name: str, recipients: Sequence[str], *first: int) -> Steps[list[Any]]:
    rows: list[Any] = []
    while page := recipients[len(rows) : len(rows) + _RECIPIENTS_AT_ONCE]:
        rows += yield from script(name, *first, *map(str.lower, page))
    return rows
