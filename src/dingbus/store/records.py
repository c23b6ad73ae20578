"""Reads and writes a message's record, whose layout `lua/lib/message.lua` describes.

Also the value of a gate key, which `lua/lib/admit.lua` writes.
"""

from datetime import datetime

from dingbus.message import Fact, Message, Trace
from dingbus.times import from_millis, to_millis

ID_LENGTH = 13
FIELD_SEPARATOR = "\x1f"
NONCE_BYTES = 7
_FACT_SEPARATOR = "\x1e"

CODES = {
    "held": "h", "unread": "u", "read": "r", "archived": "a", "withdrawn": "w", "superseded": "s",
    "expired": "e", "forwarded": "f", "unavailable": "x",
    "queued": "Q", "attempted": "A", "delivered": "D", "failed": "F",
    "high": "0", "normal": "1", "low": "2",
}  # fmt: skip
_WORDS = {code: word for word, code in CODES.items()}
_SHORT_FACTS = {word: CODES[word] for word in ("attempted", "delivered", "read", "archived")}


def time_of(message_id: str, lag: str | bytes | int) -> datetime:
    return from_millis(int(message_id, 16) // 1000 - int(lag or 0))


def _lag_of(message_id: str, created_at: datetime) -> str:
    return str(int(message_id, 16) // 1000 - to_millis(created_at) or "")


def _fields(stored: bytes) -> list[str]:
    # The subject comes last, because it alone may hold a separator.
    return stored[ID_LENGTH:].decode().split(FIELD_SEPARATOR, 14)


def message_from(stored: bytes, body: bytes | None = None) -> Message:
    """`stored` is an id followed by its record, as the scripts return them."""
    message_id = stored[:ID_LENGTH].decode()
    (
        state, delivery, attempts, _entry, _history, lag, recipient, thread, deadline,
        priority, size, source, _supersede, event_id, subject,
    ) = _fields(stored)  # fmt: skip
    return Message(
        message_id,
        recipient,
        source,
        event_id,
        subject,
        _WORDS[state],
        _WORDS[delivery],
        int(attempts),
        _WORDS[priority],  # type: ignore[arg-type]
        thread or message_id,
        time_of(message_id, lag),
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
        history.append(Fact(_WORDS.get(what, what), at, *detail))
    return Trace(message, history)


def supersede_key_of(stored: bytes) -> str | None:
    return _fields(stored)[12] or None


def line_entry_of(stored: bytes) -> str | None:
    return _fields(stored)[3] or None


def record_of(trace: Trace, supersede: str | None) -> bytes:
    """The inverse of `trace_from`, without the id, for a message that is not in line."""
    message = trace.message
    at = to_millis(message.created_at)
    history = _FACT_SEPARATOR.join(
        f"{_SHORT_FACTS.get(fact.what, fact.what)} {to_millis(fact.at) - at}"
        + (fact.detail and f" {fact.detail}")
        for fact in trace.history[1:]
    )
    thread = "" if message.thread == message.id else message.thread
    deadline = to_millis(message.expires_at) if message.expires_at else ""
    fields = (
        CODES[message.state], CODES[message.delivery], message.attempts, "", history,
        _lag_of(message.id, message.created_at), message.recipient, thread, deadline,
        CODES[message.priority], message.size, message.source, supersede or "",
        message.event_id, message.subject,
    )  # fmt: skip
    return FIELD_SEPARATOR.join(map(str, fields)).encode()


def receipt_from(value: bytes) -> tuple[str, datetime, bytes]:
    """The message id, the time and the content's digest."""
    message_id = value[:ID_LENGTH].decode()
    return message_id, time_of(message_id, value[28:]), value[ID_LENGTH : ID_LENGTH + 8]


def gate_value_of(message_id: str, accepted_at: datetime, digest: bytes) -> bytes:
    """The inverse of `receipt_from`. Its nonce is no call's."""
    lag = _lag_of(message_id, accepted_at).encode()
    return message_id.encode() + digest + bytes(NONCE_BYTES) + lag
