"""Looking around a bus in steps whose cost does not depend on what it holds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import redis

from dingbus.message import Message
from dingbus.store import inbox, keys, records
from dingbus.store.connection import Store
from dingbus.store.gate import gate_key

FAILED = "failed"  # Not a folder, but it can be listed like one.

# Two filters together may match little, and a page must not search the whole inbox for it.
_MOST_STEPS = 5
_SOURCES_SUGGESTED = 100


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
    last, stored = store.run("list", key, json.dumps(query))
    return last.decode(), list(map(records.message_from, stored))


def thread_around(store: Store, message: Message, reach: int) -> tuple[list[Message], int]:
    """A thread's first message and up to `reach` on each side of this one, and its length."""
    replies = keys.THREAD + message.thread

    def ask(client: redis.Redis) -> list[Any]:
        pipeline = client.pipeline(transaction=False)
        pipeline.zrevrangebylex(replies, f"({message.id}", "-", 0, reach)
        pipeline.zrangebylex(replies, f"[{message.id}", "+", 0, reach + 1)
        pipeline.zcard(replies)
        pipeline.hexists(keys.MESSAGES, message.thread)
        return pipeline.execute()

    earlier, later, count, has_first = store.call(ask)
    return list(inbox.fetch(store, [message.thread, *earlier[::-1], *later])), count + has_first


def some_sources(store: Store, key: str) -> list[str]:
    found: Any = store.call(lambda c: c.srandmember(keys.SOURCES_SEEN + key, _SOURCES_SUGGESTED))
    return sorted(each.decode() for each in found)


def arrivals(store: Store, names: Sequence[str], source: str, event_id: str) -> list[Arrival]:
    """Where an event arrived. With no `source`, it tries those that each inbox holds."""
    places = [(name, source) for name in names] if source else _sources_held(store, names)
    gate_keys = [gate_key(*place, event_id) for place in places]
    values: Any = store.call(lambda client: client.mget(gate_keys)) if places else []
    known = [
        (place, *records.receipt_from(value)[:2])
        for place, value in zip(places, values, strict=True)
        if value
    ]
    stored = {each.id: each for each in inbox.fetch(store, (found for _, found, _ in known))}
    return [Arrival(*place, at, stored.get(found)) for place, found, at in known]


def _sources_held(store: Store, names: Sequence[str]) -> list[tuple[str, str]]:
    def ask(client: redis.Redis) -> list[Any]:
        pipeline = client.pipeline(transaction=False)
        for name in names:
            pipeline.smembers(keys.SOURCES_SEEN + name.lower())
        return pipeline.execute()

    held = zip(names, store.call(ask), strict=True)
    return [(name, source.decode()) for name, sources in held for source in sorted(sources)]


def excerpt(store: Store, message_id: str, length: int) -> bytes | None:
    """The start of a body, without marking it read. None if it is withheld."""
    start: bytes | None = store.run("excerpt", message_id, length)
    return start
