"""Blocking until a message arrives, or until its DING has ended."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from dingbus.errors import RedisAway
from dingbus.model.message import Message
from dingbus.model.names import name_key
from dingbus.model.receipt import Receipt
from dingbus.model.times import format_time, from_millis
from dingbus.store import keys
from dingbus.store.backend.steps import (
    Pages,
    Pause,
    Steps,
    command,
    operation,
    paged_operation,
    script,
)
from dingbus.store.delivery import rulings
from dingbus.store.inbox import inbox, signals
from dingbus.store.recipients import directory
from dingbus.store.records import Record

MOST_AT_ONCE = 1_000
_MOST_BYTES_AT_ONCE = 32 * 2**20


@paged_operation
def wait_for_unread(
    name: str, timeout: float | None, *, limit: int | None = None, is_poll: bool = False
) -> Pages[Message]:
    """The unread messages with their bodies, as soon as there are any; nothing on a time-out.

    With a `limit` it also stops at as many bytes as a caller can be expected to hold in memory.
    """
    look = partial(_first_unread, name, limit or keys.PAGE)
    found = yield from signals.until(
        name_key(name), look, timeout, sweeps=not is_poll, is_poll=is_poll, is_likely=not is_poll
    )
    cursor, page = found or ("", [])
    count = size = 0
    while True:
        for message in page:
            yield (yield from inbox.with_bodies.steps([message]))
            count, size = count + 1, size + message.size
            if limit and (count >= limit or size >= _MOST_BYTES_AT_ONCE):
                return
        if not cursor:
            return
        cursor, page = yield from _unread(name, cursor)


def _unread(name: str, cursor: str, limit: int = keys.PAGE) -> Steps[tuple[str, list[Message]]]:
    return inbox.page_of(name, ["unread"], cursor, limit=limit, deliverable=True)


def _first_unread(name: str, limit: int) -> Steps[tuple[str, list[Message]] | None]:
    yield from directory.require_live.steps(name)
    cursor, page = yield from _unread(name, "", limit)
    while cursor and not page:
        cursor, page = yield from _unread(name, cursor)
    return (cursor, page) if page else None


@operation
def note_polls(names: Sequence[str]) -> Steps[None]:
    """They count as listening for `keys.POLLED_MILLIS`."""
    for start in range(0, len(names), keys.PAGE):
        yield from script("inbox/note_polls", *names[start : start + keys.PAGE])


@operation
def block_on_queue(name: str, since: int, seconds: float) -> Steps[None]:
    """Return when something has joined the recipient's queue since `since`, or after `seconds`."""
    queue = keys.QUEUE + name_key(name)
    block = max(1, round(seconds * 1000))
    yield from command("XREAD", "COUNT", 1, "BLOCK", block, "STREAMS", queue, f"{since - 1}-0")


@operation
def wait_for_dings(receipts: Sequence[Receipt], timeout: float) -> Steps[None]:
    """Fill in each receipt's state and delivery, once no DING is to come or time is up."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        try:
            stored = yield from inbox.records_of([each.message_id for each in receipts])
            is_awaited = False
            for record in stored:
                is_awaited = is_awaited or (yield from _awaits_ding(record))
        except RedisAway:
            for receipt in receipts:
                receipt.warnings.append("It is stored, but Redis went away before the DING.")
            return
        found = {each.message.id: each.message for each in stored}
        for receipt in receipts:
            message = found.get(receipt.message_id)
            receipt.state = message.state if message else "purged"
            receipt.delivery = message.delivery if message else None
        if not is_awaited:
            return
        if (left := deadline - time.monotonic()) <= 0:
            return (yield from _explain_waits(receipts))
        yield Pause(min(pause, left))
        pause = min(pause * 1.5, 0.1)


def _explain_waits(receipts: Sequence[Receipt]) -> Steps[None]:
    queued = [each for each in receipts if (each.state, each.delivery) == ("unread", "queued")]
    with suppress(RedisAway):
        found = yield from rulings.waits.steps([each.recipient for each in queued])
        for receipt, wait in zip(queued, found, strict=True):
            if wait:
                receipt.warnings.append(
                    f"The DING to {receipt.recipient} waits for {wait.in_words}, until "
                    f"{format_time(from_millis(wait.until))}."
                )


def _awaits_ding(record: Record) -> Steps[bool]:
    message = record.message
    if message.state == "unread" and message.delivery == "queued":
        transport = ((yield from directory.find.steps(message.recipient)) or {}).get("transport")
        return bool(transport) and record.asks_for_ding
    # A handler may read or archive the message before its DING is acknowledged.
    return message.delivery == "attempted" and message.state in ("unread", "read", "archived")
