"""The gate's client side: it hashes envelopes, runs `gate/gate.lua` and reads the replies."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.store import keys, records
from dingbus.store.backend.store import Store
from dingbus.store.gate.replies import Replies

Outcome = Receipt | DingbusError

# One script call holds Redis for no more than a few milliseconds.
_CALL_ENVELOPES = 250
_CALL_BYTES = 4 * 1024 * 1024
_WORDS_FOR_EACH = 6
_GATE_PREFIX = keys.GATE.encode()


def gate_key(recipient: str, source: str, event_id: str) -> bytes:
    # No part can hold a NUL, so no two identities share an encoding.
    identity = f"{recipient.lower()}\0{source}\0{event_id}".encode()
    return _GATE_PREFIX + blake2b(identity, digest_size=16).digest()


def accept(store: Store, envelope: ValidEnvelope) -> Receipt:
    [outcome] = _run(store, "each", [envelope])
    if not isinstance(outcome, Receipt):
        raise outcome or AssertionError("'each' always gives a reply")
    return outcome


def accept_each(store: Store, envelopes: Iterable[ValidEnvelope]) -> list[Outcome]:
    """Gate each envelope on its own. Raises only when the bus as a whole cannot be used."""
    replies = Replies(store)
    outcomes: list[Any] = []
    sent: list[ValidEnvelope] = []
    receive: Callable[[], list[Any]] = list
    # Redis works on one chunk while the next is prepared and the last is read. Only one is ever
    # in flight, so a chunk that must be sent again cannot be overtaken.
    for chunk in _chunks(envelopes):
        arguments = _arguments("each", chunk)
        answered = receive()
        receive = _begin_each(store, arguments)
        outcomes += map(replies.read, sent, answered)
        sent = chunk
    outcomes += map(replies.read, sent, receive())
    return outcomes


def _begin_each(store: Store, arguments: list[str | bytes]) -> Callable[[], list[Any]]:
    receive = store.begin("gate/gate", arguments)

    def receive_all() -> list[Any]:
        replies: list[Any] = receive()
        # The script stops early where envelopes take unusually long.
        while rest := arguments[1 + _WORDS_FOR_EACH * len(replies) :]:
            replies += store.run("gate/gate", "each", *rest)
        return replies

    return receive_all


def accept_valid(store: Store, items: Iterable[ValidEnvelope | DingbusError]) -> list[Outcome]:
    """`accept_each` for a batch in which refusals stand in for the invalid envelopes."""
    refusals: list[DingbusError | None] = []

    def valid_ones() -> Iterator[ValidEnvelope]:
        for item in items:
            refusals.append(None if isinstance(item, dict) else item)
            if isinstance(item, dict):
                yield item

    admitted = iter(accept_each(store, valid_ones()))
    return [refusal or next(admitted) for refusal in refusals]


def accept_all(store: Store, envelopes: Sequence[ValidEnvelope]) -> list[Receipt]:
    """Write to all the recipients that lack the event, or raise and write to none."""
    return [receipt for receipt in _unless_refused(_run(store, "all", envelopes)) if receipt]


def peek(store: Store, envelopes: Sequence[ValidEnvelope]) -> list[Receipt | None]:
    """The receipt of each event that is known, whatever its content; None for a new one."""
    lenient: list[ValidEnvelope] = [{**each, "on_conflict": "keep-first"} for each in envelopes]
    return _unless_refused(_run(store, "peek", lenient))


def _unless_refused(outcomes: list[Outcome | None]) -> list[Receipt | None]:
    refusals = [outcome for outcome in outcomes if isinstance(outcome, DingbusError)]
    if refusals:
        # A final refusal matters more than one that says to try again.
        raise min(refusals, key=lambda refusal: refusal.exit_status)
    return [outcome if isinstance(outcome, Receipt) else None for outcome in outcomes]


def _run(store: Store, mode: str, envelopes: Sequence[ValidEnvelope]) -> list[Outcome | None]:
    replies = Replies(store, compares_content=mode != "peek")
    return list(
        map(replies.read, envelopes, store.begin("gate/gate", _arguments(mode, envelopes))())
    )


def _arguments(mode: str, envelopes: Sequence[ValidEnvelope]) -> list[str | bytes]:
    arguments: list[str | bytes] = [mode]
    nonces = os.urandom(records.NONCE_BYTES * len(envelopes))
    for index, envelope in enumerate(envelopes):
        recipient, source, event_id = (
            envelope["recipient"], envelope["source"], envelope["event_id"]
        )  # fmt: skip
        subject, body = envelope["subject"], envelope["body"]
        digest = blake2b(f"{len(subject)}:{subject}".encode(), digest_size=8)
        digest.update(body)
        arguments += (
            gate_key(recipient, source, event_id),
            digest.digest() + nonces[index :: len(envelopes)],
            recipient.lower(),
            f"{keys.CODES[envelope.get('priority', 'normal')]}\x1f{len(body)}\x1f{source}\x1f"
            f"{envelope.get('supersede') or ''}\x1f{event_id}\x1f{subject}",
            body,
            _options(envelope) if len(envelope) > 5 else b"",
        )
    return arguments


def _options(envelope: ValidEnvelope) -> str:
    expires = envelope.get("expires")
    options: dict[str, Any] = {
        "expires": expires and round(expires * 1000),
        "no_wake": envelope.get("no_wake"),
        "keep_first": envelope.get("on_conflict") == "keep-first",
        "born": envelope.get("born"),
        "thread": envelope.get("thread"),
        "forward_of": envelope.get("forward_of"),
    }
    given = {name: value for name, value in options.items() if value}
    return json.dumps(given) if given else ""


def _chunks(envelopes: Iterable[ValidEnvelope]) -> Iterator[list[ValidEnvelope]]:
    chunk: list[ValidEnvelope] = []
    size = 0
    for envelope in envelopes:
        chunk.append(envelope)
        size += len(envelope["body"])
        if len(chunk) == _CALL_ENVELOPES or size >= _CALL_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
