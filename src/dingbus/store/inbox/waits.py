"""Blocking until a message arrives, or until its DING has ended."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from dingbus.errors import RedisAway
from dingbus.model.message import Message, Receipt
from dingbus.model.names import name_key
from dingbus.store import keys
from dingbus.store.backend.store import Store
from dingbus.store.inbox import inbox
from dingbus.store.maintenance import sweep
from dingbus.store.recipients.directory import Directory
from dingbus.store.records import Record

# The queue's stream is only a hint: a --no-wake message is found by looking again.
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_AT_ONCE = 1_000
_MOST_BYTES_AT_ONCE = 32 * 2**20


def wait_for_unread(store: Store, name: str, timeout: float | None) -> Iterator[Message]:
    """The unread messages with their bodies, as soon as there are any; nothing on a time-out."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    Directory(store).require_live(name)
    while True:
        try:
            looked_at = store.now()
            sweep.step(store)
            unread = inbox.messages(store, name, ["unread"], deliverable=True)
            if first := next(unread, None):
                return inbox.with_bodies(store, chain([first], unread))
            Directory(store).require_live(name)
            if (left := deadline - time.monotonic()) <= 0:
                return iter(())
            block_on_queue(store, name, looked_at, min(left, _SECONDS_BETWEEN_LOOKS))
        except RedisAway:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            time.sleep(min(left, _SECONDS_BETWEEN_LOOKS))


def as_many_as_fit(unread: Iterator[Message]) -> list[Message]:
    """As many as a caller can be expected to hold in memory."""
    taken, size = [], 0
    for message in islice(unread, _MOST_AT_ONCE):
        taken.append(message)
        if (size := size + message.size) >= _MOST_BYTES_AT_ONCE:
            break
    return taken


def block_on_queue(store: Store, name: str, since: int, seconds: float) -> None:
    """Return when something has joined the recipient's queue since `since`, or after `seconds`."""
    queue = keys.QUEUE + name_key(name)
    block = max(1, round(seconds * 1000))
    store.call(lambda client: client.xread({queue: f"{since - 1}-0"}, count=1, block=block))


def wait_for_dings(store: Store, receipts: Sequence[Receipt], timeout: float) -> None:
    """Fill in each receipt's state and delivery, once no DING is to come or time is up."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    directory = Directory(store)
    while True:
        try:
            stored = list(inbox.fetch_records(store, (each.message_id for each in receipts)))
            is_awaited = any(_awaits_ding(each, directory) for each in stored)
        except RedisAway:
            for receipt in receipts:
                receipt.warnings.append("It is stored, but Redis went away before the DING.")
            return
        found = {each.message.id: each.message for each in stored}
        for receipt in receipts:
            message = found.get(receipt.message_id)
            receipt.state = message.state if message else "purged"
            receipt.delivery = message.delivery if message else None
        if not is_awaited or (left := deadline - time.monotonic()) <= 0:
            return
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.1)


def _awaits_ding(record: Record, directory: Directory) -> bool:
    message = record.message
    if message.state == "unread" and message.delivery == "queued":
        transport = (directory.find(message.recipient) or {}).get("transport")
        return bool(transport) and record.asks_for_ding
    # A handler may read or archive the message before its DING is acknowledged.
    return message.delivery == "attempted" and message.state in ("unread", "read", "archived")
