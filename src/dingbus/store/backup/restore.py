"""Writing an export into an empty bus, which stays blocked until the last step."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from dingbus.errors import InvalidInput, TryAgain
from dingbus.model.subscription import Subscription
from dingbus.model.times import to_millis
from dingbus.model.wake_policy import AGENT_TRANSPORTS
from dingbus.store import keys, records
from dingbus.store.backend import server
from dingbus.store.backend.steps import command, script
from dingbus.store.backend.store import Store
from dingbus.store.backup import entries
from dingbus.store.backup.entries import Entry
from dingbus.store.backup.message_entries import MessageEntry, PendingAlertEntry
from dingbus.store.recipients import recipients
from dingbus.store.sources.state import Record, encode_source
from dingbus.store.subscriptions.routes import KnownRoute
from dingbus.store.subscriptions.subscriptions import Stored

Words = Sequence[str | bytes | int]

# Few enough for a short script, and for Lua, which unpacks no more than 8,000 values at once.
_STEP_WORDS = 2_000
_STEP_BYTES = 4 * 1024 * 1024
_OURS = (keys.DECLARED.encode(), keys.DATA.encode())
# Secret variables stay: a running `serve` may have named them.
_NEVER_CLEARED = {key.encode() for key in (keys.FORMAT, keys.IMPORT, keys.SECRETS)}


def restore(store: Store, export: Iterable[Entry]) -> None:
    """`export` must raise rather than stop short, as `reader.read` does."""
    server.prepare(store)
    steps = _Steps(store)
    found = store.run(script("backup/import_begin", steps.token))
    if found == b"not_empty":
        raise InvalidInput(
            "bus_not_empty",
            f"The bus at {store.address} already holds declarations or messages, and an import "
            "merges nothing. Point DINGBUS_HOME or DINGBUS_URL at an empty one.",
        )
    if found == b"unfinished":
        _clear(store, steps)
    for entry in export:
        if isinstance(entry, MessageEntry):
            steps.add("backup/import_messages", _message_arguments(entry))
        else:
            for words in _commands(store, entry):
                steps.add("backup/import_commands", (len(words), *words))
    steps.flush()
    while steps.run("backup/import_finish") == b"more":
        pass


class _Steps:
    """Gathers arguments into numbered steps; see backup/import_step.lua."""

    def __init__(self, store: Store) -> None:
        self.token = os.urandom(8).hex()
        self._store = store
        self._numbers = count()
        self._script = ""
        self._words: list[str | bytes | int] = []
        self._size = 0

    def add(self, name: str, words: Words) -> None:
        if name != self._script or len(self._words) >= _STEP_WORDS or self._size >= _STEP_BYTES:
            self.flush()
        self._script = name
        self._words += words
        self._size += sum(len(word) for word in words if not isinstance(word, int))

    def flush(self) -> None:
        if self._words:
            self.run(self._script, self._words)
        self._words, self._size = [], 0

    def run(self, name: str, words: Words = ()) -> bytes:
        try:
            answer: bytes = self._store.run(script(name, self.token, next(self._numbers), *words))
        except TryAgain as refusal:
            raise _unfinished(refusal) from None
        if answer == b"replaced":
            raise TryAgain(
                "import_replaced",
                "Another import into this bus has taken over, or Redis has lost this one's "
                "writes. If no other is running, import again.",
            )
        return answer


def _unfinished(refusal: TryAgain) -> TryAgain:
    # The usual advice for a full Redis is to purge, which a blocked bus refuses.
    is_full = refusal.code == "redis_full"
    cause = "Redis is out of memory. Raise its maxmemory." if is_full else refusal.message
    return TryAgain(refusal.code, f"{cause} The bus stays blocked until an import finishes.")


def _clear(store: Store, steps: _Steps) -> None:
    """Starting over is simpler to trust than resuming, and works with any export."""
    # A cursor means nothing to a restarted server, so a whole scan must find nothing.
    while _clear_found(store, steps):
        pass


def _clear_found(store: Store, steps: _Steps) -> int:
    cursor, cleared = b"0", 0
    while True:
        cursor, found = store.run(command("SCAN", cursor, "MATCH", "dingbus:*", "COUNT", 1000))
        for key in found:
            if key.startswith(_OURS) and key not in _NEVER_CLEARED:
                steps.add("backup/import_clear", [key])
                cleared += 1
        if cursor == b"0":
            steps.flush()
            return cleared


def _message_arguments(entry: MessageEntry) -> Words:
    body = entry.content()
    record = entry.record(len(body))
    record.supersede = entry.supersede
    return (
        entry.id,
        *records.halves_of(record),
        body,
        entry.handed_in_at or to_millis(entry.created_at),
        "" if entry.place_in_line is None else entry.place_in_line,
        entry.taken_at or "",
        int(entry.marks is None),
        entry.result_content(),
    )


def _commands(store: Store, entry: Entry) -> Iterator[Words]:
    match entry:
        case entries.ReceiptEntry():
            digest = bytes.fromhex(entry.content_hash)
            key = keys.GATE.encode() + bytes.fromhex(entry.event_hash)
            yield "SET", key, records.gate_value_of(entry.message_id, entry.accepted_at, digest)
        case entries.End(last_id=str(last_id)):
            yield "SET", keys.LAST_ID, int(last_id, 16)
        case entries.RecipientEntry(declaration=recipient):
            yield "HSET", keys.RECIPIENTS, recipient.key, recipients.stored_form(store, recipient)
            yield "XGROUP", "CREATE", keys.QUEUE + recipient.key, keys.GROUP, "0", "MKSTREAM"
            if recipient.status == "retired":
                yield "SADD", keys.RETIRING, recipient.key
            if recipient.transport in AGENT_TRANSPORTS:
                yield "ZADD", keys.REMINDERS, 0, recipient.key
        case entries.AgentEntry() | entries.ConversationEntry():
            yield _agent_command(entry)
        case entries.SecretEntry():
            yield "SADD", keys.SECRETS, entry.name
        case PendingAlertEntry(message=message):
            stored = records.stored_form(message.record()) if message else ""
            yield "HSET", keys.PENDING_ALERTS, entry.cause, stored
        case _:
            yield from _producer_commands(entry)


def _agent_command(entry: entries.AgentEntry | entries.ConversationEntry) -> Words:
    key = entry.recipient.lower()
    if isinstance(entry, entries.AgentEntry):
        return "HSET", keys.AGENTS, key, json.dumps(entry.record)
    return "HSET", keys.CONVERSATIONS + key, entry.group or "", entry.id


def _producer_commands(entry: Entry) -> Iterator[Words]:
    match entry:
        case entries.SourceEntry():
            yield from _source_commands(entry)
        case entries.ExpectationEntry():
            yield from _expectation_commands(entry)
        case entries.RouteEntry():
            route = KnownRoute(entry.name, entry.subscribers, entry.declared_in)
            yield "HSET", keys.ROUTES, entry.name.lower(), route.encode()
        case entries.SubscriptionEntry():
            yield from _subscription_commands(entry)


def _expectation_commands(entry: entries.ExpectationEntry) -> Iterator[Words]:
    declared = entry.declaration
    yield "HSET", keys.EXPECTATIONS, declared.key, declared.model_dump_json()
    yield "HSET", keys.EXPECTATION_STATES, declared.key, entry.state.encode()
    yield "ZADD", keys.EXPECTATIONS_DUE, 0, declared.key
    yield "SADD", keys.EXPECTED + declared.pair, declared.key
    for stage, at in entry.deleted.items():
        yield "HSET", keys.EXPECTED_GONE + declared.pair, stage, at


def _subscription_commands(entry: entries.SubscriptionEntry) -> Iterator[Words]:
    fields = {key: value for key, value in entry if key not in ("type", "version")}
    stored = Stored(entry.version, Subscription(**fields))
    yield "HSET", keys.SUBSCRIPTIONS, entry.id, stored.encode()
    yield "SADD", keys.SUBSCRIPTIONS_OF + entry.recipient.lower(), entry.id
    yield "XADD", keys.SUBSCRIPTION_CHANGES, "MAXLEN", 1, "*", "version", entry.version


def _source_commands(entry: entries.SourceEntry) -> Iterator[Words]:
    name = entry.declaration.name
    yield "HSET", keys.SOURCES, name, encode_source(entry.declaration)
    yield "HSET", keys.SOURCE_STATE + name, "revision", 1
    for field, value in entry.state.model_dump(exclude_none=True).items():
        yield "HSET", keys.SOURCE_STATE + name, field, value
    for record in entry.history:
        yield "RPUSH", keys.SOURCE_HISTORY + name, Record(**record.model_dump()).encode()
