"""The messages that a selection means, from one inbox or many, oldest first."""

import heapq
import sys
from bisect import bisect_right
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from dingbus.errors import InvalidInput, RedisAway, TryAgain
from dingbus.model.names import POSTMASTER
from dingbus.model.selection import Selection
from dingbus.model.times import millis_of
from dingbus.store import keys, records
from dingbus.store.backend.failures import SERVER_FAULT
from dingbus.store.backend.steps import Commands, Pages, Steps, clock, whole_hash
from dingbus.store.inbox import inbox

# All inboxes together have about this many messages in memory, on their way into one order.
_MOST_BUFFERED = 20_000
_LAST_POSITION = 16**keys.ID_LENGTH - 1

# Told of an inbox that cannot be read, so that the others can go on.
OnBroken = Callable[[TryAgain], object]


class Moment(NamedTuple):
    """Where the past ends, in microseconds. Ids may run ahead of the clock."""

    stored: int
    appeared: int


class Window(NamedTuple):
    """After one moment, up to and including another."""

    after: Moment = Moment(0, 0)
    by: Moment = Moment(_LAST_POSITION, _LAST_POSITION)

    def ending(self, by: Moment) -> "Window":
        return Window(self.after, Moment(*map(min, self.by, by)))


def present() -> Steps[Moment]:
    """Whatever is stored or appears from now on is after it."""
    last_id, (seconds, micros) = yield Commands([("GET", keys.LAST_ID), ("TIME",)])
    return Moment(int(last_id or 0), int(seconds) * 10**6 + int(micros) // 1000 * 1000 + 999)


def window_of(selection: Selection) -> Steps[Window | None]:
    if selection.since is None and selection.until is None:
        return None
    now = yield from clock()

    def just_before(time: float | datetime | None, otherwise: Moment) -> Moment:
        if time is None:
            return otherwise
        micros = min(max(millis_of(time, now) * 1000 - 1, 0), _LAST_POSITION)
        return Moment(micros, micros)

    window = Window(*map(just_before, (selection.since, selection.until), Window()))
    if selection.until is not None and window.after > window.by:
        raise InvalidInput("invalid_input", "since: must be earlier than until. Swap them.")
    return window


def inboxes(name: str | None) -> Steps[list[str]]:
    """That one, or all."""
    if name is not None:
        return [name]
    return sorted({POSTMASTER, *map(bytes.decode, (yield from whole_hash(keys.RECIPIENTS)))})


def stored(
    names: Sequence[str],
    selection: Selection,
    window: Window | None,
    on_broken: OnBroken | None = None,
) -> Pages[bytes]:
    """Their records. Each request is followed by a page, if only an empty one.

    Without `on_broken`, a broken inbox ends it.
    """
    left = sys.maxsize if selection.limit is None else selection.limit
    query = _query(selection, window)
    with_event = yield from _with_event(names, selection, window, on_broken)
    page_size = max(_MOST_BUFFERED // len(names), 1)
    cursors = sorted((b"", name) for name in with_event)  # A heap, as is `buffered`.
    buffered: list[tuple[bytes, bytes]] = []
    while cursors and left:
        behind = _furthest_behind(cursors)
        query["limit"] = page_size if selection.grep else min(page_size, left)
        asked = [(name, at, _some_after(at, with_event[name])) for at, name in behind]
        pages = yield from inbox.pages_of(query, asked)
        for (_, name), page in zip(behind, pages, strict=False):
            if isinstance(page, bytes):
                _report(name, page.decode(errors="replace"), on_broken)
                continue
            cursor, found, positions = page
            for placed in zip(positions, found, strict=True):
                heapq.heappush(buffered, placed)
            if cursor:
                heapq.heappush(cursors, (cursor, name))
        for unanswered in behind[len(pages) :]:
            heapq.heappush(cursors, unanswered)
        ready = []
        while buffered and (not cursors or buffered[0][0] <= cursors[0][0]):
            ready.append(heapq.heappop(buffered)[1])
        if selection.grep:
            ready = yield from _holding(selection.grep, ready)
        yield ready[:left]
        left = max(left - len(ready), 0)


def _with_event(
    names: Sequence[str], selection: Selection, window: Window | None, on_broken: OnBroken | None
) -> Steps[dict[str, list[bytes]]]:
    """The inboxes to look at, and the ids that have the event id, if one is asked for."""
    if selection.event_id is None:
        return {name: [] for name in names}
    found, after = {}, window.after.stored if window else 0
    for name in names:
        try:
            ids = yield from inbox.ids_of(name, selection.source, selection.event_id)
            found[name] = [each for each in ids if int(each, 16) > after]
        except RedisAway as error:
            if error.code != SERVER_FAULT:
                raise
            _report(name, error.message, on_broken)
    return found


def _report(name: str, cause: str, on_broken: OnBroken | None) -> None:
    error = TryAgain(
        "recipient_broken",
        f"The inbox of {name} cannot be read ({cause.rstrip('.')}), so its messages are missing "
        "here. `dingbus doctor` has the fix.",
        recipient=name,
    )
    if on_broken is None:
        raise error
    on_broken(error)


def _query(selection: Selection, window: Window | None) -> dict[str, Any]:
    names = ("folders", "failed", "source", "event_id", "group")
    query = {name: value for name in names if (value := getattr(selection, name))}
    query["guarded"] = True
    if window:
        after, by = window
        bounds = (after.stored, by.stored, after.appeared, by.appeared)
        query["window"] = [f"{bound:0{keys.ID_LENGTH}x}" for bound in bounds]
    return query


def _furthest_behind(cursors: list[tuple[bytes, str]]) -> list[tuple[bytes, str]]:
    behind = [heapq.heappop(cursors)]
    while cursors and cursors[0][0] == behind[0][0] and len(behind) < keys.PAGE:
        behind.append(heapq.heappop(cursors))
    return behind


def _some_after(cursor: bytes, ids: Sequence[bytes]) -> bytes:
    return b"".join(ids[(start := bisect_right(ids, cursor)) : start + keys.PAGE])


def _holding(text: str, page: Sequence[bytes]) -> Steps[list[bytes]]:
    """In any letter case. Bodies are searched here, so that Redis only hands them over."""
    text, parsed = text.casefold(), list(map(records.parse, page))
    found = {each.message.id for each in parsed if text in each.message.subject.casefold()}
    rest = [
        each.message
        for each in parsed
        if each.message.id not in found and not each.marks.get("withheld")
    ]
    for batch in inbox.in_batches(rest):
        for message in (yield from inbox.with_bodies.steps(batch)):
            if text in message.text.casefold():
                found.add(message.id)
            message.body = None
    return [raw for raw, each in zip(page, parsed, strict=True) if each.message.id in found]
