"""Reads a message's record, whose layout `lua/lib/message.lua` describes."""

from dingbus.message import Fact, Message, Trace
from dingbus.times import from_millis, to_millis

ID_LENGTH = 13
FIELD_SEPARATOR = "\x1f"
_FACT_SEPARATOR = "\x1e"


def _fields(stored: bytes) -> list[str]:
    # The subject comes last, because it alone may hold a separator.
    return stored[ID_LENGTH:].decode().split(FIELD_SEPARATOR, 14)


def message_from(stored: bytes, body: bytes | None = None) -> Message:
    """`stored` is an id followed by its record, as the scripts return them."""
    message_id = stored[:ID_LENGTH].decode()
    (
        state, delivery, attempts, _entry, _history, at, recipient, thread, deadline,
        priority, size, source, _supersede, event_id, subject,
    ) = _fields(stored)  # fmt: skip
    return Message(
        message_id,
        recipient,
        source,
        event_id,
        subject,
        state,
        delivery,
        int(attempts),
        priority,  # type: ignore[arg-type]
        thread or message_id,
        from_millis(int(at)),
        from_millis(int(deadline)) if deadline else None,
        int(size),
        body,
    )


def trace_from(stored: bytes) -> Trace:
    message = message_from(stored)
    history = [Fact("stored", message.created_at)]
    for fact in filter(None, _fields(stored)[4].split(_FACT_SEPARATOR)):
        what, offset, *detail = fact.split(" ", 2)
        at = from_millis(to_millis(message.created_at) + int(offset))
        history.append(Fact(what, at, *detail))
    return Trace(message, history)


def supersede_key_of(stored: bytes) -> str | None:
    return _fields(stored)[12] or None
