"""Passing on a retired recipient's waiting messages. Anyone may resume this after a crash."""

from itertools import accumulate
from typing import Any, NamedTuple

from dingbus.errors import DingbusError, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.times import to_millis
from dingbus.store import keys, records
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.recipients.directory import Directory
from dingbus.store.records import Record


class Step(NamedTuple):
    messages: int
    body_bytes: int


SMALL_STEP = Step(25, 2**20)
FULL_STEP = Step(keys.PAGE, 2**25)


def pass_on_some(store: Store, key: str, size: Step) -> bool:
    """Says whether any moved. If the successor cannot take one yet, the rest wait behind it."""
    oldest = store.run("maintenance/close_inbox", key)
    if isinstance(oldest, bytes):
        return oldest == b"closing"
    found = list(map(records.parse, oldest[: size.messages]))
    totals = accumulate(record.message.size for record in found)
    found = found[: sum(total <= size.body_bytes for total in totals)]
    if not found:
        return False
    retired = f"{found[0].message.recipient} retired"
    if successor := Directory(store).successor_of(key):
        outcomes = _forward(store, found, successor)
        refused = {
            message_id: f"{retired}. {outcome.message}"
            for message_id, outcome in outcomes.items()
            if isinstance(outcome, DingbusError) and not _may_pass_later(outcome)
        }
        moved = not all(map(_may_pass_later, outcomes.values()))
    else:
        refused = {each.message.id: f"{retired}, and so did its successor" for each in found}
        moved = True
    if refused:
        store.run(
            "maintenance/close_inbox", key, *(word for pair in refused.items() for word in pair)
        )
    return moved


def _may_pass_later(outcome: gate.Outcome) -> bool:
    return isinstance(outcome, TryAgain) or getattr(outcome, "code", "") == "recipient_retired"


def _forward(store: Store, found: list[Record], successor: str) -> dict[str, gate.Outcome]:
    ids = [record.message.id for record in found]
    bodies: Any = store.call(lambda client: client.hmget(keys.BODIES, ids))
    # A message with no body was forwarded and purged by another process.
    copies = [
        _copy(*each, successor) for each in zip(found, bodies, strict=True) if each[1] is not None
    ]
    outcomes = gate.accept_each(store, copies)
    return {copy["forward_of"]: outcome for copy, outcome in zip(copies, outcomes, strict=True)}


def _copy(record: Record, body: bytes, successor: str) -> ValidEnvelope:
    message, deadline = record.message, record.message.expires_at
    return {
        "recipient": successor,
        "source": message.source,
        "event_id": message.event_id,
        "subject": message.subject,
        "body": body,
        "priority": message.priority,
        "expires": (deadline - message.created_at).total_seconds() if deadline else None,
        "supersede": record.supersede,
        "no_wake": not record.asks_for_ding,
        "born": to_millis(message.created_at),
        "thread": message.thread,
        "forward_of": message.id,
    }
