"""The gate's client side: it hashes envelopes, runs `gate/gate.lua` and reads the replies."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from hashlib import blake2b
from typing import Any, Literal

from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt
from dingbus.model.times import to_millis
from dingbus.store import keys
from dingbus.store.backend.steps import Script, Steps, Together, Word, operation
from dingbus.store.gate import replies

Outcome = Receipt | DingbusError
_Mode = Literal["each", "all", "peek"]
_Prepared = tuple[list[ValidEnvelope], list[Word]]

# One script call holds Redis for no more than a few milliseconds.
_CALL_ENVELOPES = 250
_CALL_BYTES = 4 * 1024 * 1024
_WORDS_FOR_EACH = 5
# For more bytes than the first, hashlib lets go of the interpreter.
_HASHED_AT_ONCE, _WORTH_LETTING_GO = 2047, 256 * 1024
_GATE_PREFIX = keys.GATE.encode()


def gate_key(recipient: str, source: str, event_id: str) -> bytes:
    # No part can hold a NUL, so no two identities share an encoding.
    identity = f"{recipient.lower()}\0{source}\0{event_id}".encode()
    return _GATE_PREFIX + blake2b(identity, digest_size=16).digest()


@operation
def accept(envelope: ValidEnvelope) -> Steps[Receipt]:
    is_small = len(envelope["body"]) <= _CALL_BYTES // _CALL_ENVELOPES
    together = _together if is_small else None
    [reply] = yield from _gate("each", _arguments([envelope]), together=together)
    if isinstance(outcome := replies.read(envelope, reply), Receipt):
        return outcome
    [refusal] = yield from replies.explain_absences([outcome])
    raise refusal or AssertionError("'each' always gives a reply")


def _together(scripts: list[Script]) -> Steps[list[Any]]:
    arguments = [word for script in scripts for word in script.arguments[1:]]
    return [[reply] for reply in (yield from _gate_each(arguments))]


@operation
def accept_each(envelopes: Iterable[ValidEnvelope]) -> Steps[list[Outcome]]:
    """Gate each envelope on its own. Raises only when the bus as a whole cannot be used."""
    outcomes: list[Any] = []
    prepared = ((chunk, _arguments(chunk)) for chunk in _chunks(envelopes))

    def read_and_prepare(sent: list[ValidEnvelope], answered: list[Any]) -> _Prepared | None:
        outcomes.extend(map(replies.read, sent, answered))
        return next(prepared, None)

    # Redis works on one chunk while the last is read and the next is prepared. Only one is ever
    # in flight, so a chunk that must be sent again cannot be overtaken.
    current, sent, answered = next(prepared, None), list[ValidEnvelope](), list[Any]()
    while current:
        meanwhile = cache(partial(read_and_prepare, sent, answered))
        sent, arguments = current
        answered = yield from _gate_each(arguments, meanwhile)
        current = meanwhile()
    read_and_prepare(sent, answered)
    return (yield from replies.explain_absences(outcomes))


@operation
def accept_valid(items: Iterable[ValidEnvelope | DingbusError]) -> Steps[list[Outcome]]:
    """`accept_each` for a batch in which refusals stand in for the invalid envelopes."""
    refusals: list[DingbusError | None] = []

    def valid_ones() -> Iterator[ValidEnvelope]:
        for item in items:
            refusals.append(None if isinstance(item, dict) else item)
            if isinstance(item, dict):
                yield item

    accepted = iter((yield from accept_each.steps(valid_ones())))
    return [refusal or next(accepted) for refusal in refusals]


@operation
def accept_all(envelopes: Sequence[ValidEnvelope]) -> Steps[list[Receipt]]:
    """Write to all the recipients that lack the event, or raise and write to none."""
    return [receipt for receipt in _unless_refused((yield from _run("all", envelopes))) if receipt]


@operation
def peek(envelopes: Sequence[ValidEnvelope]) -> Steps[list[Receipt | None]]:
    """The receipt of each event that is known, whatever its content; None for a new one."""
    lenient: list[ValidEnvelope] = [{**each, "on_conflict": "keep-first"} for each in envelopes]
    return _unless_refused((yield from _run("peek", lenient)))


@operation
def try_each(envelopes: Sequence[ValidEnvelope]) -> Steps[list[Outcome | None]]:
    """What the gate would say to each as things stand, with None for one that it would accept."""
    return (yield from _run("peek", envelopes)) if envelopes else []


def _unless_refused(outcomes: list[Outcome | None]) -> list[Receipt | None]:
    refusals = [outcome for outcome in outcomes if isinstance(outcome, DingbusError)]
    if refusals:
        # A final refusal matters more than one that says to try again.
        raise min(refusals, key=lambda refusal: refusal.exit_status)
    return [outcome if isinstance(outcome, Receipt) else None for outcome in outcomes]


def _run(mode: _Mode, envelopes: Sequence[ValidEnvelope]) -> Steps[list[Any]]:
    answered = yield from _gate(mode, _arguments(envelopes))
    read = partial(replies.read, compares_content=mode != "peek")
    return (yield from replies.explain_absences(list(map(read, envelopes, answered))))


def _gate_each(
    arguments: Sequence[Word], meanwhile: Callable[[], object] | None = None
) -> Steps[list[Any]]:
    answered: list[Any] = []
    # The script stops early where its short way ends, or envelopes take unusually long.
    while rest := arguments[_WORDS_FOR_EACH * len(answered) :]:
        answered += yield from _gate("each", rest, None if answered else meanwhile)
    return answered


def _gate(
    mode: _Mode,
    arguments: Sequence[Word],
    meanwhile: Callable[[], object] | None = None,
    together: Together | None = None,
) -> Steps[list[list[Any]]]:
    answered: list[Any] = yield Script("gate/gate", (mode, *arguments), (), meanwhile, together)
    for index, reply in enumerate(answered):
        if isinstance(reply, bytes):
            answered[index] = [b"created", reply, *answered[index - 1][2:]]
    return answered


def _arguments(envelopes: Sequence[ValidEnvelope]) -> list[Word]:
    arguments: list[Word] = []
    nonces = os.urandom(keys.NONCE_BYTES * len(envelopes))
    for index, envelope in enumerate(envelopes):
        recipient, source, event_id = (
            envelope["recipient"], envelope["source"], envelope["event_id"]
        )  # fmt: skip
        subject, body = envelope["subject"], envelope["body"]
        digest = blake2b(f"{len(subject)}:{subject}".encode(), digest_size=keys.DIGEST_BYTES)
        for piece in _pieces_of(body):
            digest.update(piece)
        rank = keys.CODES[envelope.get("priority", "normal")]
        origin = f"{source}\x1f{envelope.get('supersede') or ''}"
        options = _options(envelope) if len(envelope) > 5 else ""
        content = (
            f"\x1f{recipient}\x1f\x1f\x1f\x1f{rank}\x1f{len(body)}\x1f{origin}\x1f{event_id}\x1f{subject}"
        ).encode()
        is_attached = len(body) <= keys.ATTACHED_BODY_BYTES
        arguments += (
            gate_key(recipient, source, event_id),
            digest.digest() + nonces[index :: len(envelopes)],
            f"{recipient}\x1f{rank}\x1f{origin}\x1f{options}",
            b"+%b%b" % (content, body) if is_attached else content,
            b"" if is_attached else body,
        )
    return arguments


def _pieces_of(body: bytes) -> Sequence[bytes]:
    """Winning the interpreter back from a busy thread takes longer than hashing a webhook."""
    if not _HASHED_AT_ONCE < len(body) < _WORTH_LETTING_GO:
        return (body,)
    return [body[start : start + _HASHED_AT_ONCE] for start in range(0, len(body), _HASHED_AT_ONCE)]


def _options(envelope: ValidEnvelope) -> str:
    expires, delay, at = envelope.get("expires"), envelope.get("delay"), envelope.get("at")
    options: dict[str, Any] = {
        "expires": isinstance(expires, float | int) and round(expires * 1000),
        "expires_at": isinstance(expires, datetime) and max(to_millis(expires), 1),
        "delay": delay and round(delay * 1000),
        "at": at and to_millis(at),
        "group": envelope.get("group"),
        "no_wake": envelope.get("no_wake"),
        "keep_first": envelope.get("on_conflict") == "keep-first",
        "born": envelope.get("born"),
        "thread": envelope.get("thread"),
        "forward_of": envelope.get("forward_of"),
        "answers": envelope.get("answers"),
        "replay_of": envelope.get("replay_of"),
        "original": envelope.get("original"),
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
