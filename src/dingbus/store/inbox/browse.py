"""Looking around a bus in steps whose cost does not depend on what it holds."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import redis

from dingbus.model.message import Message
from dingbus.store import keys, records
from dingbus.store.backend.store import Store
from dingbus.store.inbox import inbox

FAILED = "failed"  # Not a folder, but it can be listed like one.

# Two filters together may match little, and a page must not search the whole inbox for it.
_MOST_STEPS = 5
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


def page(
    store: Store, key: str, folders: Sequence[str], *, source: str, before: str, size: int
) -> Page:
    found: list[Message] = []
    cursor = before and inbox.check_id(before)
    for _ in range(_MOST_STEPS):
        # One more than fits, to learn whether there is an older page.
        cursor, messages = _step(store, key, folders, source, cursor, size + 1)
        found += messages
        if len(found) > size:
            return Page(found[:size], found[size - 1].id)
        if not cursor:
            break
    return Page(found, cursor)


def _step(
    store: Store, key: str, folders: Sequence[str], source: str, cursor: str, limit: int
) -> tuple[str, list[Message]]:
    if FAILED in folders:
        start = f"({cursor}" if cursor else "+"
        ids: Any = store.call(lambda c: c.zrevrangebylex(keys.FAILED + key, start, "-", 0, limit))
        matching = [each for each in inbox.fetch(store, ids) if source in ("", each.source)]
        return ids[-1].decode() if len(ids) == limit else "", matching
    query = {"folders": folders, "cursor": cursor, "limit": limit, "newest_first": True}
    if source:
        query["source"] = source
    last, stored = store.run("inbox/list", key, json.dumps(query))
    return last.decode(), list(map(records.message_from, stored))


def thread_around(store: Store, message: Message, reach: int) -> tuple[list[Message], int]:
    """A thread's first message and up to `reach` on each side of this one, and its length."""
    replies = keys.THREAD + message.thread

    def ask(client: redis.Redis) -> list[Any]:
        pipeline = client.pipeline(transaction=False)
        pipeline.zrevrangebylex(replies, f"({message.id}", "-", 0, reach)
        pipeline.zrangebylex(replies, f"[{message.id}", "+", 0, reach + 1)
        pipeline.zcard(replies)
        pipeline.hexists(keys.STATES, message.thread)
        return pipeline.execute()

    earlier, later, count, has_first = store.call(ask)
    return list(inbox.fetch(store, [message.thread, *earlier[::-1], *later])), count + has_first


def some_sources(store: Store, key: str) -> list[str]:
    found: Any = store.call(lambda c: c.hrandfield(keys.SOURCES_OF + key, _SOURCES_SUGGESTED))
    return sorted(each.decode() for each in found or ())


def search(
    store: Store, names: Sequence[str], source: str, event_id: str, *, start: str, size: int
) -> Search:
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
            cursor, sources = inbox.sources_of(store, names[index], cursor)
            places = [(names[index], each) for each in sources]
            index += not cursor
        found += _arrivals(store, places, event_id)
    return Search(found, f"{names[index]}:{cursor}" if index < len(names) else "")


def _arrivals(store: Store, places: Sequence[tuple[str, str]], event_id: str) -> list[Arrival]:
    known = [
        (place, *records.receipt_from(value)[:2])
        for place, value in zip(places, inbox.receipts_of(store, places, event_id), strict=True)
        if value
    ]
    stored = {each.id: each for each in inbox.fetch(store, (found for _, found, _ in known))}
    return [Arrival(*place, at, stored.get(found)) for place, found, at in known]


def excerpt(store: Store, message_id: str, length: int) -> bytes | None:
    """The start of a body, without marking it read. None if it is withheld."""
    start: bytes | None = store.run("inbox/excerpt", message_id, length)
    return start
