"""The answer at the top of a message's page: did it reach its reader, and if not, why?"""

from typing import Literal, NamedTuple

from dingbus.health.inboxes import Inbox
from dingbus.model.message import GONE, Trace
from dingbus.model.text import counted


class Verdict(NamedTuple):
    tone: Literal["ok", "waiting", "warning", "fault"]
    headline: str
    reason: str = ""
    command: str = ""


_GONE = {
    "withdrawn": Verdict("warning", "Withdrawn", "Its producer took it back before it was read."),
    "superseded": Verdict("ok", "Superseded", "A newer event with the same key replaced it."),
    "expired": Verdict("warning", "Expired", "Its time passed before it was read."),
    "forwarded": Verdict("ok", "Forwarded", "Its recipient retired, and the successor got a copy."),
}


def about(trace: Trace, inbox: Inbox) -> Verdict:
    message = trace.message
    details = {fact.what: fact.detail for fact in trace.history}  # The last of each kind.
    if message.state in GONE:
        unavailable = Verdict("fault", "It will not be read", details.get("unavailable", ""))
        return _GONE.get(message.state, unavailable)
    if message.state == "held":
        reason = f"{inbox.name} approves or declines each message first."
        return Verdict("waiting", "Held for approval", reason, f"dingbus approve {message.id}")
    if message.state == "read":
        return Verdict("ok", "Read")
    if message.state == "archived":
        if "read" in details:
            return Verdict("ok", "Read and archived")
        is_handled = message.delivery == "delivered"
        return Verdict("ok", "Delivered and archived" if is_handled else "Archived unread")
    return _about_unread(trace, inbox, details)


def _about_unread(trace: Trace, inbox: Inbox, details: dict[str, str]) -> Verdict:
    message = trace.message
    if message.delivery == "failed":
        headline = f"Stored, but the DING failed after {counted(message.attempts, 'attempt')}"
        return Verdict("fault", headline, details.get("error", ""), f"dingbus retry {message.id}")
    if message.delivery == "delivered":
        what = "Wake confirmed" if "confirmed" in details else "DING sent"
        is_overdue = "stranded" in details or "ignored" in details
        return Verdict("warning" if is_overdue else "waiting", f"{what}, not yet read")
    if "admitted" in details:
        return Verdict("waiting", "Handed to a turn of the agent, not yet read")
    if "no-wake" in details and "retried" not in details:
        reason = f"It asked for no DING, so it waits for the next turn of {inbox.name}."
        return Verdict("waiting", "Stored, not yet read", reason)
    if obstacle := _obstacle(inbox):
        return Verdict(
            "warning" if inbox.obstacle else "waiting", "Stored, but nobody was woken", *obstacle
        )
    if reason := details.get("error") or details.get("deferred", ""):
        return Verdict("warning", "Stored; the DING will be tried again", reason)
    return Verdict("waiting", "Stored, and on its way")


def _obstacle(inbox: Inbox) -> tuple[str, str] | None:
    name, recipient = inbox.name, inbox.recipient
    if recipient.status == "paused":
        return f"{name} is paused.", f"dingbus recipient resume {name}"
    if recipient.status == "retired":
        return f"{name} retired, and {recipient.successor} has no room for it yet.", ""
    if inbox.lacks_worker:
        return f"No worker is alive on {recipient.host}. Run there:", "dingbus up --detach"
    if inbox.obstacle:
        return f"No session of {name} is open. It gets the message when it next starts.", ""
    if not recipient.transport:
        return f"{name} takes no DINGs: it fetches its messages itself.", f"dingbus wait {name}"
    return None
