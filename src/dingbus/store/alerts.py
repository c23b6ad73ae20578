"""Messages from dingbus itself about trouble."""

from hashlib import blake2b
from typing import Any

from dingbus import limits
from dingbus.message import Message, Trace
from dingbus.names import ALERT_PREFIX, POSTMASTER
from dingbus.store import gate
from dingbus.store.connection import Store
from dingbus.store.directory import Directory
from dingbus.text import safe_line, shorten
from dingbus.times import format_duration, format_time

_HEADLINES = {
    "failed": "The DING for {what} failed",
    "ignored": "{what} is still unread after every reminder",
    "expired": "{what} expired unread",
    "unavailable": "{what} will not be read",
    "orphaned": "{what} will not be read",
}


def raise_alert(
    store: Store, *, about: str | None, kind: str, cause: str, subject: str, body: str
) -> None:
    """Tell the supervisor of the recipient `about`, else the postmaster.

    The alert's source is `dingbus:KIND` and its event id is `cause`, so the gate sees to it that
    one cause makes one alert, however often and from however many hosts it is raised.
    """
    _store_alert(store, _overseer(Directory(store), about), kind, cause, subject, body)


def raise_for_trouble(store: Store, cause: str, trace: Trace) -> None:
    """Word the alerts for a cause that a script recorded (`report_trouble` in the Lua)."""
    kind, message = cause.partition(":")[0], trace.message
    name = message.recipient
    directory = Directory(store)
    overseer = _overseer(directory, name)
    if kind == "retired":
        body = (
            f"{name} retired without a successor, so its unread messages became unavailable.\n"
            f"List them with `dingbus ls {name} --all`; `dingbus read ID` still shows each.\n"
        )
        _store_alert(store, overseer, kind, cause, f"{name} retired with unread messages", body)
        return
    sender = message.sender if message.sender and directory.is_live(message.sender) else None
    if kind == "stranded":
        subject, body = _stranded(message, directory.find(name) or {})
        for to in {overseer.lower(), (sender or overseer).lower()}:
            _store_alert(store, to, kind, message.id, subject, body)
        return
    subject = _HEADLINES[kind].format(what=f"message {message.id} to {name}")
    subject = subject[0].upper() + subject[1:]
    body = _explanation(trace)
    if sender:
        _store_alert(store, sender, "undelivered", message.id, subject, body)
    if kind != "orphaned" and overseer.lower() != (sender or "").lower():
        _store_alert(store, overseer, kind, cause, subject, body)


def _explanation(trace: Trace) -> str:
    message: Message = trace.message
    reasons = [fact.detail for fact in trace.history if fact.what in ("error", "unavailable")]
    lines = [
        f"Message {message.id} to {message.recipient} is {message.state}; "
        f"its delivery is {message.delivery}.",
        f"Source: {message.source}",
        f"Event id: {message.event_id}",
        *(f"Reason: {safe_line(reason)}" for reason in reasons[-1:]),
        f"History: dingbus trace {message.id}",
    ]
    if message.state == "unread":
        lines.append(f"Once the cause is fixed: dingbus retry {message.id}")
    return "\n".join(lines) + "\n"


def _stranded(message: Message, declaration: dict[str, Any]) -> tuple[str, str]:
    name, patience = message.recipient, format_duration(declaration["alert_after"])
    body = (
        f"Message {message.id} from {message.source} has been {message.state} since "
        f"{format_time(message.created_at)}; its delivery is {message.delivery}.\n"
        f"While it waits, later messages to {name} raise no further alert.\n"
        f"Why: dingbus doctor; dingbus trace {message.id}\n"
        f"All that waits: dingbus ls {name}\n"
    )
    return f"{name} has left a message {message.state} for over {patience}", body


def _overseer(directory: Directory, name: str | None) -> str:
    supervisor = ((name and directory.find(name)) or {}).get("supervisor")
    # An alert about an inbox is of no use inside it.
    is_another = supervisor and supervisor.lower() != str(name).lower()
    return str(supervisor) if is_another and directory.is_live(str(supervisor)) else POSTMASTER


def _store_alert(store: Store, to: str, kind: str, cause: str, subject: str, body: str) -> None:
    event_id = safe_line(cause)
    if len(event_id.encode()) > limits.IDENTIFIER_BYTES:
        event_id = f"{event_id[:100]}#{blake2b(event_id.encode(), digest_size=16).hexdigest()}"
    gate.admit(
        store,
        {
            "recipient": to,
            "source": ALERT_PREFIX + kind,
            "event_id": event_id,
            "subject": shorten(safe_line(subject), limits.SUBJECT_CHARACTERS),
            "body": body.encode(errors="backslashreplace"),
            "priority": "high",
            "on_conflict": "keep-first",
        },
    )
