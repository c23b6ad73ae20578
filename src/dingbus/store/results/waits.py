"""Blocking until a message has its result, or until none is to be expected."""

import time
from contextlib import suppress
from typing import NamedTuple

from dingbus.errors import NoResult, RedisAway
from dingbus.model.message import GONE, Message
from dingbus.model.names import name_key
from dingbus.model.text import counted
from dingbus.store import keys, records
from dingbus.store.backend.steps import Listen, Steps, operation
from dingbus.store.inbox import inbox, signals
from dingbus.store.records import Record
from dingbus.store.results import results

_YOUNG_SECONDS = 0.05


class Awaited(NamedTuple):
    """The message as it was last seen, with its result's body; or else why it has no result."""

    message: Message
    lack: NoResult | None = None


@operation
def wait_for(message_id: str, seconds: float | None, *, owner: str | None = None) -> Steps[Awaited]:
    """To an `owner`, a message that is neither to it nor from it is unknown."""
    plain_id, party = inbox.check_id(message_id), name_key(owner) if owner else ""
    stored = b""

    def look() -> Steps[Awaited | signals.NotYet | None]:
        nonlocal stored
        if not (reply := (yield from results.look(plain_id, party))):
            if not stored:
                raise inbox.unknown_message(message_id)
            return Awaited(records.message_from(stored), purged(plain_id))
        if isinstance(reply, bytes):
            raise inbox.withheld(reply.decode())
        stored, body, expires_in = reply
        message = records.message_from(stored)
        if message.result:
            message.result.body = body
            return Awaited(message)
        if message.state in GONE:
            return Awaited(message, _gone(records.parse(stored)))
        if (message.state, message.delivery) == ("unread", "failed"):
            return Awaited(message, _not_woken(records.parse(stored)))
        return None if expires_in is None else signals.NotYet(expires_in / 1000)

    if seconds is None or seconds >= 1:
        yield from _let_a_quick_one_come(plain_id)
    if awaited := (yield from signals.until(plain_id, look, seconds)):
        return awaited
    message = records.message_from(stored)
    return Awaited(message, _timed_out(message))


def _let_a_quick_one_come(message_id: str) -> Steps[None]:
    """Block briefly for the first result since a young message was stored, whosever it is.

    Asking for a signal is a write, and a quick handler's result would queue behind its fsync.
    """
    stored_at = int(message_id, 16) // 1000
    if abs(time.time() - stored_at / 1000) < _YOUNG_SECONDS:
        just_before = f"{stored_at - 1}-{2**63}".encode()
        with suppress(RedisAway):
            yield Listen(b"result", keys.LATEST_RESULT.encode(), just_before, _YOUNG_SECONDS)


def purged(message_id: str) -> NoResult:
    cause = f"Message {message_id} is gone: it was purged, with any result that it had."
    return NoResult("message_gone", cause, message_id=message_id, state="purged")


def _gone(record: Record) -> NoResult:
    message = record.message
    facts = [fact.in_words for fact in record.history if fact.what == message.state]
    how = facts[-1] if facts else message.state
    cause = f"Message {message.id} is gone ({how}), so it will have no result."
    return NoResult("message_gone", cause, message_id=message.id, state=message.state)


def _not_woken(record: Record) -> NoResult:
    message = record.message
    errors = [f" ({fact.detail})" for fact in record.history if fact.what == "error"]
    return NoResult(
        "ding_failed",
        f"The DING of message {message.id} ran out of attempts{''.join(errors[-1:])}. It has had "
        f"{counted(message.attempts, 'attempt')}, and `dingbus retry {message.id}` starts again.",
        message_id=message.id,
        state=message.state,
    )


def _timed_out(message: Message) -> NoResult:
    return NoResult(
        "timed_out",
        f"Timed out: message {message.id} is {message.state} and has no result yet. "
        f"`dingbus await {message.id}` waits on, and `dingbus trace {message.id}` says more.",
        message_id=message.id,
        state=message.state,
    )
