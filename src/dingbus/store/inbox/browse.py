"""Looking around a bus in steps whose cost does not depend on what it holds."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dingbus.model.message import Message
from dingbus.store import keys, records
from dingbus.store.backend.steps import Commands, Steps, command, operation, script
from dingbus.store.inbox import inbox

FAILED = "failed"  # Not a folder, but it can be listed like one.

# Two filters together may match little, and a page must not search the whole inbox for it.
_MOST_STEPS = 2
_SOURCES_SUGGESTED = 100
_MOST_SEARCH_STEPS = 500


@dataclass(frozen=True)
class Page:
    """Newest first. It may be short or empty although `older`, the next cursor, is set."""

    messages: list[Message]
    older: str


@dataclass(frozen=True)
class Arrival:
    """What the gate remembers of an event. `message` is None once that is purged."""

    recipient: str
    source: str
    accepted_at: datetime
    message: Message | None


@dataclass(frozen=True)
class Search:
    """It may be empty although `further`, the next cursor, is set."""

    arrivals: list[Arrival]
    further: str


@operation
def page(key: str, folders: Sequence[str], *, source: str, before: str, size: int) -> Steps[Page]:
    found: list[Message] = []
    cursor = before and inbox.check_id(before)
    limit = size + 1  # One more than fits, to learn whether there is an older page.
    is_failed = FAILED in folders
    for _ in range(_MOST_STEPS):
        cursor, messages = yield from inbox.page_of(
            key, ["unread"] if is_failed else folders, cursor, limit=limit, source=source,
            failed=is_failed, newest_first=True,
        )  # fmt: skip
        found += messages
        if len(found) > size:
            return Page(found[:size], found[size - 1].id)
        if not cursor:
            break
    return Page(found, cursor)


@operation
def thread_around(message: Message, reach: int) -> Steps[tuple[list[Message], int]]:
    """A thread's first message and up to `reach` on each side of this one, and its length."""
    replies = keys.THREAD + message.thread
    earlier, later, count, has_first = yield Commands(
        [
            ("ZREVRANGEBYLEX", replies, f"({message.id}", "-", "LIMIT", 0, reach),
            ("ZRANGEBYLEX", replies, f"[{message.id}", "+", "LIMIT", 0, reach + 1),
            ("ZCARD", replies),
            ("HEXISTS", keys.STATES, message.thread),
        ]
    )
    around = yield from inbox.fetch.steps([message.thread, *earlier[::-1], *later])
    return around, count + has_first


@operation
def some_sources(key: str) -> Steps[list[str]]:
    found = yield from command("HRANDFIELD", keys.SOURCES_OF + key, _SOURCES_SUGGESTED)
    return sorted(each.decode() for each in found or ())


@operation
def search(
    names: Sequence[str], source: str, event_id: str, *, start: str, size: int
) -> Steps[Search]:
    """Where among the sorted `names` an event arrived. With no `source`, it tries those they hold.

    A cursor is a name, and how far its sources have been scanned.
    """
    first, _, scanned = start.partition(":")
    index = bisect_left(names, first)
    cursor = int(scanned[:18]) if scanned.isascii() and scanned.isdecimal() else 0
    found: list[Arrival] = []
    for _ in range(_MOST_SEARCH_STEPS):
        if index >= len(names) or len(found) >= size:
            break
        if source:
            places = [(name, source) for name in names[index : index + size - len(found)]]
            index += len(places)
        else:
            cursor, sources = yield from inbox.sources_of(names[index], cursor)
            places = [(names[index], each) for each in sources]
            index += not cursor
        found += yield from _arrivals(places, event_id)
    return Search(found, f"{names[index]}:{cursor}" if index < len(names) else "")


def _arrivals(places: Sequence[tuple[str, str]], event_id: str) -> Steps[list[Arrival]]:
    values = yield from inbox.receipts_of(places, event_id)
    known = [
        (place, *records.receipt_from(value)[:2])
        for place, value in zip(places, values, strict=True)
        if value
    ]
    messages = yield from inbox.fetch.steps([found for _, found, _ in known])
    stored = {each.id: each for each in messages}
    return [Arrival(*place, at, stored.get(found)) for place, found, at in known]


@operation
def excerpt(message_id: str, length: int) -> Steps[bytes | None]:
    """The start of a body, without marking it read. None if it is withheld."""
    return script("inbox/excerpt", message_id, length)
