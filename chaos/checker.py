"""Compares what producers were told with what the inboxes hold and the handlers saw."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from chaos.history import (
    CLOCK_PREFIX,
    CRASHER,
    CRASHER_TIMEOUT,
    WIDE,
    Ding,
    Event,
    Fault,
    History,
    Reported,
    Stored,
    group_of,
    host_of,
)

T = TypeVar("T")

# A DING may repeat if a fault began this soon after it, or was still being recovered from.
_SECONDS_TO_ACKNOWLEDGE = 2
# `doctor` must allow for leases, heartbeats and back-offs, so a shorter wait is no stall.
STALL_SECONDS = 20

identity = attrgetter("recipient", "source", "event_id")
stream = attrgetter("recipient", "source")


class Stall(NamedTuple):
    """A time in which a stream had an event waiting, and no DING."""

    recipient: str
    source: str
    start: float
    end: float

    def is_told_by(self, fault: Reported) -> bool:
        return self.start <= fault.at <= self.end and (
            fault.check == "server"
            or (fault.check == "scheduler" and self.source.startswith(CLOCK_PREFIX))
            or fault.recipient == self.recipient
            or fault.host == host_of(self.recipient)
            or fault.source == self.source
        )


@dataclass
class Verdict:
    damage: dict[str, list[object]]  # Each kind, with what it happened to.
    repeated_dings: int
    recoveries: list[tuple[float, Fault]]
    stalls: list[Stall]

    @property
    def counts(self) -> dict[str, int]:
        return {kind: len(found) for kind, found in self.damage.items()}

    @property
    def passed(self) -> bool:
        return not any(self.damage.values())


def check(history: History, recovery_limit: float) -> Verdict:
    run = _Run(history)
    recoveries = [(run.recovery_after(fault), fault) for fault in history.faults]
    repeats = [pair for dings in run.dings.values() for pair in pairwise(dings)]
    stalls = list(run.stalls())
    damage: dict[str, Iterable[object]] = {
        "lost": chain(run.lost(), history.left_out),
        "duplicated": run.duplicated(),
        "unexpected": run.unexpected(),
        "out_of_order": run.out_of_order(),
        "missing_slots": run.missing_slots(),
        "repeated_without_fault": (
            again for first, again in repeats if not _is_explained(first, again, recoveries)
        ),
        "slow_recoveries": (each for each in recoveries if each[0] > recovery_limit),
        "silent_stalls": (
            each for each in stalls if not any(map(each.is_told_by, history.reported))
        ),
    }
    found = {kind: list(each) for kind, each in damage.items()}
    return Verdict(found, len(repeats), recoveries, stalls)


class _Run:
    def __init__(self, history: History) -> None:
        self.history = history
        self.events = {identity(each): each for each in history.events}
        self.copies = _grouped(history.inboxes, identity)
        self.dings = _grouped(history.dings, attrgetter("id"))
        self.promised = sorted(
            (each for each in history.events if each.is_promised), key=attrgetter("due")
        )
        # For each stream: when each event was due, and when it and all before it had had a DING.
        self.progress = {
            key: ([each.due for each in events], list(accumulate(map(self._woken_at, events), max)))
            for key, events in _grouped(self.promised, stream).items()
        }

    def lost(self) -> Iterator[Event]:
        """Promised, but not in the inbox under the promised id, or never DINGed."""
        for event in self.promised:
            ids = self._ids_of(event)
            if not ids and _is_slot(event):
                continue
            if self._woken_at(event) == math.inf or (
                event.receipts and event.receipts[0] not in ids
            ):
                yield event

    def missing_slots(self) -> Iterator[Event]:
        return (each for each in self.promised if _is_slot(each) and not self._ids_of(each))

    def duplicated(self) -> Iterator[Event]:
        """Two messages for one event, in the inbox or in its receipts."""
        for event in self.history.events:
            if len(self._ids_of(event)) > 1 or len(set(event.receipts)) > 1:
                yield event

    def unexpected(self) -> Iterator[Stored | Ding]:
        """A message that nobody sent, or a DING that is not its message as it was sent."""
        yield from (each for each in self.history.inboxes if identity(each) not in self.events)
        for ding in self.history.dings:
            event = self.events.get(identity(ding))
            if not event or ding.id not in self._ids_of(event) or due_of(ding) != event.due:
                yield ding

    def out_of_order(self) -> Iterator[Stored | Ding]:
        """Stored before its producer's previous event, or first DINGed before an older message.

        With concurrency only the older ones of its group count, and their DINGs must have ended.
        """
        sent = [each for each in self.history.inboxes if identity(each) in self.events]
        for messages in _grouped(sent, stream).values():
            yield from _descents(messages, lambda each: self.events[identity(each)].due)
        place = {each.id: index for index, each in enumerate(self.history.inboxes)}
        firsts = [dings[0] for dings in self.dings.values() if dings[0].id in place]
        for dings in _grouped(firsts, _lane_of).values():
            yield from _descents(dings, lambda each: place[each.id])
            yield from (b for a, b in pairwise(dings) if b.began is not None and b.began < a.at)

    def stalls(self) -> Iterator[Stall]:
        """A long wait behind a backlog that moves is none. One that never ends counts as lost."""
        for events in _grouped(self.promised, stream).values():
            moved_at = -math.inf
            for event in events:
                if (woken_at := self._woken_at(event)) < math.inf:
                    start = max(moved_at, event.answered_at or event.due)
                    if woken_at - start > STALL_SECONDS:
                        yield Stall(event.recipient, event.source, start, woken_at)
                    moved_at = max(moved_at, woken_at)

    def recovery_after(self, fault: Fault) -> float:
        """Until each stream that it struck has cleared its backlog and delivered a newer event."""
        moments = [
            woken_at[index] if (index := bisect_right(due, fault.end)) < len(due) else math.inf
            for (recipient, _), (due, woken_at) in self.progress.items()
            if recipient in fault.recipients
        ]
        return max(moments, default=math.inf) - fault.end

    def _ids_of(self, event: Event) -> list[str]:
        return [each.id for each in self.copies.get(identity(event), ())]

    def _woken_at(self, event: Event) -> float:
        dings = filter(None, map(self.dings.get, self._ids_of(event)))
        return min((each[0].at for each in dings), default=math.inf)


def due_of(ding: Ding) -> float:
    try:
        return float(ding.body)
    except ValueError:
        return math.nan


def _lane_of(ding: Ding) -> Hashable:
    if ding.recipient != WIDE:
        return ding.recipient
    return WIDE, group_of(WIDE, ding.event_id) or ding.id


def _is_slot(event: Event) -> bool:
    return event.source.startswith(CLOCK_PREFIX)


def _is_explained(first: Ding, again: Ding, recoveries: Iterable[tuple[float, Fault]]) -> bool:
    # A batch is acknowledged as a whole, so also after a later call in it that spins.
    allowed = _SECONDS_TO_ACKNOWLEDGE + (CRASHER_TIMEOUT if first.recipient == CRASHER else 0)
    return any(
        host_of(first.recipient) in fault.recipients
        and fault.start < min(again.at, first.at + allowed)
        and first.at <= fault.end + seconds
        for seconds, fault in recoveries
    )


def _descents(items: list[T], rank: Callable[[T], float]) -> Iterator[T]:
    return (later for earlier, later in pairwise(items) if rank(later) < rank(earlier))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
