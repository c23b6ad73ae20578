"""Reading a whole bus, a page at a time and without writing to it.

The order of the reads is what makes an export whole under load. Last slots and pending alerts are
read before the cut, so the messages they count on are inside it. All else is read after the cut,
and left out if it is newer.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from dingbus.errors import RedisAway, Refused
from dingbus.model import bodies
from dingbus.model.names import POSTMASTER
from dingbus.model.times import from_millis, to_millis
from dingbus.store import keys, records
from dingbus.store.backend import server
from dingbus.store.backend.steps import Steps, command, script, whole_hash
from dingbus.store.backend.store import Store
from dingbus.store.backup import entries
from dingbus.store.backup.entries import Entry, SourceState
from dingbus.store.backup.message_entries import MessageEntry, PendingAlertEntry, Traced
from dingbus.store.backup.rewind import Cut, rewind
from dingbus.store.delivery import delivery
from dingbus.store.expectations import looks
from dingbus.store.inbox import inbox
from dingbus.store.recipients import recipients
from dingbus.store.results import results
from dingbus.store.sources.state import Record, State, parse_source
from dingbus.store.subscriptions import routes, subscriptions

# One page holds Redis for no more than a few milliseconds.
_PAGE = 100
_GATE_KEYS = keys.GATE + "?" * 16


def export(store: Store) -> Iterator[Entry]:
    """Every line of an export. If it fails on the way, the last line never comes."""
    # A blocked bus, or a user who may not scan, is refused before the first line.
    store.run(_some_receipts(b"0", 1))
    run = _server_run(store)
    yield entries.Header(version=entries.VERSION, exported_at=from_millis(store.now()))
    counts: Counter[str] = Counter()

    def counted(lines: Iterable[Entry]) -> Iterator[Entry]:
        for entry in lines:
            counts[entry.type] += 1
            yield entry

    yield from counted(_sources(store))
    yield from counted(_expectations(store))
    started_at = from_millis(store.now())
    pending_alerts = list(_pending_alerts(store))
    cut = Cut(started_at, store.run(script("backup/export_cut")).decode())
    yield from counted(chain(pending_alerts, _up_to(store, cut)))

    if _server_run(store) != run:
        raise RedisAway(
            "Redis restarted or failed over during the export, which may have missed receipts. "
            "Export again."
        )
    yield entries.End(last_id=cut.last_id or None, counts=counts)


def estimated_lines(store: Store) -> int:
    """One for each message, and one for each key, since nearly all keys are receipts."""
    return int(store.run(command("HLEN", keys.STATES)) + store.run(command("DBSIZE")))


def _up_to(store: Store, cut: Cut) -> Iterator[Entry]:
    subscribed = subscriptions.everything(store)  # First, so that their recipients are declared.
    declared = recipients.declared(store)
    for recipient in declared:
        yield entries.RecipientEntry.model_construct(declaration=recipient)
    for name in sorted(delivery.secret_variables(store)):
        yield entries.SecretEntry(name=name)
    for name, record in _pairs(store, keys.AGENTS):
        yield entries.AgentEntry(recipient=name, record=json.loads(record))
    for recipient in declared:
        for group, known_as in _pairs(store, keys.CONVERSATIONS + recipient.key):
            yield entries.ConversationEntry(
                recipient=recipient.key, group=group or None, id=known_as.decode()
            )
    for _, route in sorted(routes.known(store).items()):
        yield entries.RouteEntry(**route._asdict())
    for version, subscription in subscribed:
        fields = {key: value for key, value in subscription.to_json().items() if value}
        yield entries.SubscriptionEntry(version=version, **fields)
    for key in sorted({POSTMASTER, *(recipient.key for recipient in declared)}):
        yield from _messages(store, key, cut)
    yield from _receipts(store, cut)


def _pairs(store: Store, key: str) -> list[tuple[str, bytes]]:
    found = store.run(whole_hash(key))
    return sorted((field.decode(), value) for field, value in found.items())


def _sources(store: Store) -> Iterator[Entry]:
    for name, _ in _pairs(store, keys.SOURCES):
        if found := store.run(script("backup/export_source", name)):
            declaration, flat_state, history = found
            state = vars(State.parse(flat_state))
            yield entries.SourceEntry.model_construct(
                declaration=parse_source(declaration),
                state=SourceState(**{key: state[key] or None for key in SourceState.model_fields}),
                history=[entries.SourceRecord(**vars(Record.parse(each))) for each in history],
            )


def _expectations(store: Store) -> Iterator[Entry]:
    for name, _ in _pairs(store, keys.EXPECTATIONS):
        for look in store.run(looks.read([name])):
            declared, state = look.watch.declared, look.watch.state
            deleted = _pairs(store, keys.EXPECTED_GONE + declared.pair)
            yield entries.ExpectationEntry(
                declaration=declared,
                state=state,
                deleted={int(stage): int(at) for stage, at in deleted},
            )


def _server_run(store: Store) -> str | None:
    """What names this run of the server. A SCAN cursor means nothing to another."""
    with suppress(Refused):
        info = store.run(server.information())
        # After two failovers the same run can be the primary again.
        return info["run_id"] + (info["master_replid"] if store.replication else "")
    return None


def _pending_alerts(store: Store) -> Iterator[Entry]:
    for cause, stored in _pairs(store, keys.PENDING_ALERTS):
        message = Traced(**Traced.fields_of(records.parse(stored))) if stored else None
        yield PendingAlertEntry(cause=cause, message=message)


def _messages(store: Store, recipient: str, cut: Cut) -> Iterator[Entry]:
    cursor = b""
    while page := store.run(script("backup/export_messages", recipient, cursor, cut.last_id)):
        for row in page:
            if entry := _message(store, cut, *row):
                yield entry
        cursor = page[-1][0][: keys.ID_LENGTH]


def _message(
    store: Store,
    cut: Cut,
    stored: bytes,
    body: bytes | None,
    handed_in: int | None,
    taken: int | None,
) -> MessageEntry | None:
    record = records.parse(stored)
    message = record.message
    if body is None and (body := inbox.body(store, message.id)) is None:
        return None  # Purged just now.
    created = to_millis(message.created_at)
    place = created * 1000 if rewind(record, cut) else None
    if record.entry:
        millisecond, within = map(int, record.entry.split("-"))
        place = millisecond * 1000 + min(within, 999)
    result_body = {}
    if (result := message.result) and result.size:
        results.with_body(store, message)
        if result.body is None:
            return None
        result_body = bodies.to_json(result.body)
    return MessageEntry(
        **Traced.fields_of(record),
        supersede=record.supersede,
        handed_in_at=None if handed_in == created else handed_in,
        taken_at=taken,
        place_in_line=place,
        **bodies.to_json(body),
        **{f"result_{key}": value for key, value in result_body.items()},
    )


def _some_receipts(cursor: bytes, count: int) -> Steps[tuple[bytes, list[bytes], list[bytes]]]:
    return script("backup/export_receipts", cursor, _GATE_KEYS, count)


def _receipts(store: Store, cut: Cut) -> Iterator[Entry]:
    """Gate keys are never deleted, so SCAN returns each that is inside the cut, some twice."""
    cursor = b"0"
    while True:
        cursor, found, values = store.run(_some_receipts(cursor, 10 * _PAGE))
        for key, value in zip(found, values, strict=True):
            message_id, accepted_at, digest = records.receipt_from(value)
            if message_id <= cut.last_id:
                yield entries.ReceiptEntry(
                    event_hash=key[len(keys.GATE) :].hex(),
                    content_hash=digest.hex(),
                    message_id=message_id,
                    accepted_at=accepted_at,
                )
        if cursor == b"0":
            return
