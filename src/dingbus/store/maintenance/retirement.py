"""Passing on a retired recipient's waiting messages. Anyone may resume this after a crash."""

from itertools import accumulate, chain

from dingbus.errors import DingbusError, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.times import to_millis
from dingbus.store import records
from dingbus.store.backend.steps import Steps, script
from dingbus.store.gate import gate
from dingbus.store.inbox import inbox
from dingbus.store.recipients import directory
from dingbus.store.records import Record

# How many messages, and how many bytes of bodies.
_SMALL_STEP, _FULL_STEP = (25, 2**20), (80, 2**25)


def pass_on_some(key: str, *, is_small: bool) -> Steps[bool]:
    """Says whether any moved. If the successor cannot take one yet, the rest wait behind it."""
    most, most_bytes = _SMALL_STEP if is_small else _FULL_STEP
    oldest = yield from _close_inbox(key, {})
    if isinstance(oldest, bytes):
        return oldest == b"closing"
    found = list(map(records.parse, oldest[:most]))
    totals = accumulate(record.message.size for record in found)
    found = found[: sum(total <= most_bytes for total in totals)]
    if not found:
        return False
    retired = f"{found[0].message.recipient} retired"
    if successor := (yield from directory.successor_of(key)):
        outcomes = yield from _forward(found, successor)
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
        yield from _close_inbox(key, refused)
    return moved


def _close_inbox(key: str, refused: dict[str, str]) -> Steps[bytes | list[bytes]]:
    """`refused` has the reason for each message that the successor will not take."""
    return script("maintenance/close_inbox", key, *chain.from_iterable(refused.items()))


def _may_pass_later(outcome: gate.Outcome) -> bool:
    return isinstance(outcome, TryAgain) or getattr(outcome, "code", "") == "recipient_retired"


def _forward(found: list[Record], successor: str) -> Steps[dict[str, gate.Outcome]]:
    ids = [record.message.id for record in found]
    bodies = yield from inbox.bodies_of(ids)
    # A message with no body was forwarded and purged by another process.
    copies = [
        _copy(record, body, successor)
        for record, body in zip(found, bodies, strict=True)
        if body is not None
    ]
    outcomes = yield from gate.accept_each.steps(copies)
    return {copy["forward_of"]: outcome for copy, outcome in zip(copies, outcomes, strict=True)}


def _copy(record: Record, body: bytes, successor: str) -> ValidEnvelope:
    message = record.message
    return {
        "recipient": successor,
        "source": message.source,
        "event_id": message.event_id,
        "subject": message.subject,
        "body": body,
        "priority": message.priority,
        "expires": message.expires_at,
        "at": message.appears_at,
        "group": message.group,
        "supersede": record.supersede,
        "no_wake": not record.asks_for_ding,
        "born": to_millis(message.created_at),
        "thread": message.thread,
        "forward_of": message.id,
    }
