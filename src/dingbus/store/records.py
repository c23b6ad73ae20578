"""Reads and writes a message's record, whose layout `lua/message.lua` describes.

Also the value of a gate key, which `gate/accept.lua` writes.
"""

import json
from bisect import insort
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from dingbus.model.message import Fact, Message, Trace
from dingbus.model.result import Result
from dingbus.model.times import from_millis, to_millis
from dingbus.store.ids import lag_of, time_of
from dingbus.store.keys import CODES, DIGEST_BYTES, ID_LENGTH, NONCE_BYTES, SHORT_FACTS

T = TypeVar("T")

_FIELD_SEPARATOR = "\x1f"
_FACT_SEPARATOR = "\x1e"
_WORDS = {code: word for word, code in CODES.items()}


@dataclass(slots=True)
class Record:
    """All that is stored about a message but its body. `history` lacks the fact of storing."""

    message: Message
    history: list[Fact]
    marks: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    supersede: str | None = None
    entry: str | None = None  # Its place in the queue.

    @property
    def asks_for_ding(self) -> bool:
        return not self.marks.get("no_wake")

    @property
    def trace(self) -> Trace:
        facts = list(self.history)
        if replays := self.marks.get("replays"):
            last = Fact("replayed", from_millis(self.marks["replayed_at"]), str(replays))
            insort(facts, last, key=lambda fact: fact.at)
        if result := self.message.result:  # It comes before the archiving that it caused.
            earlier = [f for f in facts if (f.at, f.what == "archived") <= (result.at, False)]
            facts.insert(len(earlier), Fact("result", result.at, result.status))
        return Trace(self.message, [Fact("stored", self.message.created_at), *facts])


def _fields(stored: bytes) -> list[str]:
    # The subject comes last, because it alone may hold a separator.
    return stored.decode().split(_FIELD_SEPARATOR, 14)


def message_from(stored: bytes, body: bytes | None = None) -> Message:
    """`stored` is a record as the scripts return it."""
    (
        head, _entry, marks, _history, lag, recipient, thread, deadline, options,
        priority, size, source, _supersede, event_id, subject,
    ) = _fields(stored)  # fmt: skip
    message_id, kept = head[:ID_LENGTH], json.loads(options) if options else {}
    return Message(
        message_id,
        recipient,
        source,
        event_id,
        subject,
        _WORDS[head[ID_LENGTH]],
        _WORDS[head[ID_LENGTH + 1]],
        int(head[ID_LENGTH + 2 :]),
        _WORDS[priority],  # type: ignore[arg-type]
        thread or message_id,
        time_of(message_id, lag),
        from_millis(int(deadline)) if deadline else None,
        int(size),
        body,
        from_millis(kept["appears_at"]) if "appears_at" in kept else None,
        kept.get("group"),
        _result_in(marks) if '"result"' in marks else None,
    )


def untouched_message(stored_id: bytes, content: bytes) -> Message:
    """One that is still as the gate left it, from a value of `keys.CONTENTS`."""
    body = attached_body(content)
    rest = content if body is None else content[1 : len(content) - len(body)]
    return message_from(b"%buQ0\x1f\x1f\x1f\x1f%b" % (stored_id, rest), body)


def attached_body(content: bytes) -> bytes | None:
    """From a value of `keys.CONTENTS`."""
    if not content.startswith(b"+"):
        return None
    return content[len(content) - int(content.split(b"\x1f", 7)[6]) :]


def _result_in(marks: str) -> Result | None:
    found = json.loads(marks).get("result")
    return found and Result(found["status"], from_millis(found["at"]), found.get("size", 0))


def parse(stored: bytes) -> Record:
    message = message_from(stored)
    _, entry, marks, facts, _, _, _, _, options, _, _, _, supersede, _, _ = _fields(stored)
    history = []
    for fact in filter(None, facts.split(_FACT_SEPARATOR)):
        what, offset, *detail = fact.split(" ", 2)
        at = from_millis(to_millis(message.created_at) + int(offset))
        history.append(Fact(_WORDS.get(what, what), at, *detail))
    return Record(
        message,
        history,
        json.loads(marks or "{}"),
        json.loads(options or "{}"),
        supersede or None,
        entry or None,
    )


def halves_of(record: Record) -> tuple[str, str]:
    """The inverse of `parse`, for a message that is not in the queue: its state and its content."""
    message = record.message
    at = to_millis(message.created_at)
    history = _FACT_SEPARATOR.join(
        f"{SHORT_FACTS.get(fact.what, fact.what)} {to_millis(fact.at) - at}"
        + (fact.detail and f" {fact.detail}")
        for fact in record.history
    )
    head = f"{CODES[message.state]}{CODES[message.delivery]}{message.attempts}"
    content = (
        lag_of(message.id, message.created_at),
        message.recipient,
        "" if message.thread == message.id else message.thread,
        to_millis(message.expires_at) if message.expires_at else "",
        _compact(record.options),
        CODES[message.priority],
        message.size,
        message.source,
        record.supersede or "",
        message.event_id,
        message.subject,
    )
    state = (head, "", _compact(record.marks), history)
    return _FIELD_SEPARATOR.join(state), _FIELD_SEPARATOR.join(map(str, content))


def stored_form(record: Record) -> str:
    return record.message.id + _FIELD_SEPARATOR.join(halves_of(record))


def _compact(document: dict[str, Any]) -> str:
    return json.dumps(document, separators=(",", ":")) if document else ""


def known_fields(kind: type[T], fields: dict[str, Any]) -> T:
    """From a stored JSON object, to which a later version may have added keys."""
    return kind(**{name: fields[name] for name in fields.keys() & kind.__annotations__.keys()})


def receipt_from(value: bytes) -> tuple[str, datetime, bytes]:
    """The message id, the time and the content's digest."""
    message_id = value[:ID_LENGTH].decode()
    rest = value[ID_LENGTH:]
    return message_id, time_of(message_id, rest[DIGEST_BYTES + NONCE_BYTES :]), rest[:DIGEST_BYTES]


def gate_value_of(message_id: str, accepted_at: datetime, digest: bytes) -> bytes:
    """The inverse of `receipt_from`. Its nonce is no call's."""
    lag = lag_of(message_id, accepted_at).encode()
    return message_id.encode() + digest + bytes(NONCE_BYTES) + lag
