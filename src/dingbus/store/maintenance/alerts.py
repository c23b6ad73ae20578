"""Messages from dingbus itself about trouble."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from dingbus.errors import DingbusError
from dingbus.model import limits
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.names import ALERT_PREFIX, POSTMASTER
from dingbus.model.text import safe_line, shorten
from dingbus.store import keys, records
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.maintenance import alert_texts
from dingbus.store.recipients.directory import Directory

_SENDER_ONLY = "mail-"
# Format 1's word for mail whose recipient retired.
_OLD_KINDS = {"orphaned": _SENDER_ONLY + "unavailable"}


def raise_alert(
    store: Store, *, about: str | None, kind: str, cause: str, subject: str, body: str
) -> None:
    """Tell the supervisor of the recipient `about`, else the postmaster.

    The alert's source is `dingbus:KIND` and its event id is `cause`, so the gate sees to it that
    one cause makes one alert, however often and from however many hosts it is raised.
    """
    gate.accept(
        store, _envelope(_supervisor_of(Directory(store), about), kind, cause, subject, body)
    )


def raise_pending(store: Store, pending: Mapping[bytes, bytes]) -> bool:
    """Store the alerts for causes that scripts recorded (lua/alerts.lua). Says if any was."""
    if not pending:
        return False
    directory = Directory(store)
    owed = [
        (cause, envelope)
        for cause, stored in sorted(pending.items())
        for envelope in _alerts_for(store, directory, cause.decode(), stored)
    ]
    outcomes = gate.accept_each(store, [envelope for _, envelope in owed])
    # Redis is full, or an addressee retired just now. Those causes wait for the next round.
    refused = {
        cause
        for (cause, _), outcome in zip(owed, outcomes, strict=True)
        if isinstance(outcome, DingbusError)
    }
    if raised := pending.keys() - refused:
        store.call(lambda client: client.hdel(keys.PENDING_ALERTS, *raised))
    return bool(raised)


def _alerts_for(
    store: Store, directory: Directory, cause: str, stored: bytes
) -> Iterator[ValidEnvelope]:
    """A cause is its kind, a message's id or a recipient, and a time."""
    kind, about, _ = cause.split(":")
    kind = _OLD_KINDS.get(kind, kind)
    record = records.parse(stored) if stored else None
    name = record.message.recipient if record else (directory.find(about) or {}).get("name", about)
    supervisor = _supervisor_of(directory, name)
    if record is None or kind in ("retired", "held"):
        yield _envelope(
            supervisor, kind, cause, *alert_texts.about_inbox(store, kind, name, record)
        )
        return
    message = record.message
    sender = message.sender if message.sender and directory.is_live(message.sender) else None
    if kind == "stranded":
        text = alert_texts.stranded(message, (directory.find(name) or {})["alert_after"])
        for to in {supervisor.lower(), (sender or supervisor).lower()}:
            yield _envelope(to, kind, message.id, *text)
        return
    tells_supervisor = not kind.startswith(_SENDER_ONLY)
    if sender:
        is_both = tells_supervisor and sender.lower() == supervisor.lower()
        text = alert_texts.about_message(store, kind.removeprefix(_SENDER_ONLY), record, is_both)
        yield _envelope(sender, "undelivered", message.id, *text)
    if tells_supervisor and supervisor.lower() != (sender or "").lower():
        yield _envelope(
            supervisor, kind, cause, *alert_texts.about_message(store, kind, record, True)
        )


def _supervisor_of(directory: Directory, name: str | None) -> str:
    supervisor = ((name and directory.find(name)) or {}).get("supervisor")
    # An alert about an inbox is of no use inside it.
    is_another = supervisor and supervisor.lower() != str(name).lower()
    return str(supervisor) if is_another and directory.is_live(str(supervisor)) else POSTMASTER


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
