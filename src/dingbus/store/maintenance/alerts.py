"""Messages from dingbus itself about trouble."""

from collections.abc import Mapping
from hashlib import blake2b

from dingbus.errors import DingbusError
from dingbus.model import limits
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.names import ALERT_PREFIX, POSTMASTER
from dingbus.model.text import safe_line, shorten
from dingbus.store import keys, records
from dingbus.store.backend.steps import Steps, command, operation
from dingbus.store.gate import gate
from dingbus.store.maintenance import alert_texts
from dingbus.store.recipients import directory

_SENDER_ONLY = "mail-"
# Format 1's word for mail whose recipient retired.
_OLD_KINDS = {"orphaned": _SENDER_ONLY + "unavailable"}


@operation
def raise_alert(
    *, about: str | None, kind: str, cause: str, subject: str, body: str
) -> Steps[None]:
    """Tell the supervisor of the recipient `about`, else the postmaster.

    The alert's source is `dingbus:KIND` and its event id is `cause`, so the gate sees to it that
    one cause makes one alert, however often and from however many hosts it is raised.
    """
    declared = (yield from directory.find.steps(about)) if about else None
    to = yield from _supervisor_of(declared or {})
    yield from gate.accept.steps(_envelope(to, kind, cause, subject, body))


@operation
def tell(name: str, *, kind: str, cause: str, subject: str, body: str) -> Steps[None]:
    """`raise_alert` for trouble that the recipient itself can mend."""
    to = name if (yield from directory.is_live.steps(name)) else POSTMASTER
    yield from gate.accept.steps(_envelope(to, kind, cause, subject, body))


def raise_pending(pending: Mapping[bytes, bytes]) -> Steps[bool]:
    """Store the alerts for causes that scripts recorded (lua/alerts.lua). Says if any was."""
    if not pending:
        return False
    owed: list[tuple[bytes, ValidEnvelope]] = []
    for cause, stored in sorted(pending.items()):
        owed += [(cause, each) for each in (yield from _alerts_for(cause.decode(), stored))]
    outcomes = yield from gate.accept_each.steps([envelope for _, envelope in owed])
    # Redis is full, or an addressee retired just now. Those causes wait for the next round.
    refused = {
        cause
        for (cause, _), outcome in zip(owed, outcomes, strict=True)
        if isinstance(outcome, DingbusError)
    }
    if raised := pending.keys() - refused:
        yield from command("HDEL", keys.PENDING_ALERTS, *raised)
    return bool(raised)


def _alerts_for(cause: str, stored: bytes) -> Steps[list[ValidEnvelope]]:
    """A cause is its kind, a message's id or a recipient, and a time."""
    kind, about, _ = cause.split(":")
    kind = _OLD_KINDS.get(kind, kind)
    record = records.parse(stored) if stored else None
    recipient = record.message.recipient if record else about
    declared = (yield from directory.find.steps(recipient)) or {}
    name = declared.get("name", about)
    supervisor = (yield from _supervisor_of(declared)).lower()
    if record is None or kind in ("retired", "held"):
        text = yield from alert_texts.about_inbox(kind, name, record)
        return [_envelope(supervisor, kind, cause, *text)]
    message, sender = record.message, (record.message.sender or "").lower()
    if kind == "failing":  # It may yet arrive, so its sender is not told.
        kind, sender = "failed", ""
    if sender and not (yield from directory.is_live.steps(sender)):
        sender = ""
    if kind == "stranded":
        text = alert_texts.stranded(message, declared["alert_after"])
        return [_envelope(to, kind, message.id, *text) for to in {supervisor, sender or supervisor}]
    alerts, tells_supervisor = [], not kind.startswith(_SENDER_ONLY)
    if sender:
        is_both = tells_supervisor and sender == supervisor
        text = yield from alert_texts.about_message(
            kind.removeprefix(_SENDER_ONLY), record, is_both
        )
        alerts.append(_envelope(sender, "undelivered", message.id, *text))
    if tells_supervisor and supervisor != sender:
        text = yield from alert_texts.about_message(kind, record, stands_for_all=True)
        alerts.append(_envelope(supervisor, kind, cause, *text))
    return alerts


def _supervisor_of(declared: directory.Declaration) -> Steps[str]:
    supervisor: str = declared.get("supervisor", "")
    # An alert about an inbox is of no use inside it.
    if not supervisor or supervisor.lower() == declared["name"].lower():
        return POSTMASTER
    if (yield from command("EXISTS", keys.FAULT + supervisor.lower())):
        return POSTMASTER
    return supervisor if (yield from directory.is_live.steps(supervisor)) else POSTMASTER


def _envelope(to: str, kind: str, cause: str, subject: str, body: str) -> ValidEnvelope:
    event_id = safe_line(cause)
    if len(event_id.encode()) > limits.IDENTIFIER_BYTES:
        event_id = f"{event_id[:100]}#{blake2b(event_id.encode(), digest_size=16).hexdigest()}"
    return {
        "recipient": to,
        "source": ALERT_PREFIX + kind,
        "event_id": event_id,
        "subject": shorten(safe_line(subject), limits.SUBJECT_CHARACTERS),
        "body": body.encode(errors="backslashreplace"),
        "priority": "high",
        "on_conflict": "keep-first",
    }
