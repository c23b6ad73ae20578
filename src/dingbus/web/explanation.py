"""The answer at the top of a message's page: did it reach its reader, and if not, why?"""

from typing import Literal, NamedTuple

from dingbus.health.inboxes import Inbox
from dingbus.model.message import GONE, Trace, wait_in_words
from dingbus.model.text import counted
from dingbus.model.times import format_time


class Explanation(NamedTuple):
    tone: Literal["ok", "waiting", "warning", "fault"]
    headline: str
    reason: str = ""
    command: str = ""


_NOT_WOKEN = "Stored, but nobody was woken"
_OF_A_STARTED_TURN = ("started", "resumed", "denied", "permitted")
_GONE = {
    "withdrawn": Explanation(
        "warning", "Withdrawn", "Its producer took it back before it was read."
    ),
    "superseded": Explanation("ok", "Superseded", "A newer event with the same key replaced it."),
    "expired": Explanation("warning", "Expired", "Its time passed before it was read."),
    "forwarded": Explanation(
        "ok", "Forwarded", "Its recipient retired, and the successor got a copy."
    ),
}


def about(trace: Trace, inbox: Inbox) -> Explanation:
    message = trace.message
    details = {fact.what: fact.detail for fact in trace.history}  # The last of each kind.
    if message.state in GONE:
        unavailable = Explanation("fault", "It will not be read", details.get("unavailable", ""))
        return _GONE.get(message.state, unavailable)
    if message.state == "scheduled" and message.appears_at:
        return Explanation(
            "waiting", "Scheduled", f"It appears at {format_time(message.appears_at)}."
        )
    if message.state == "held":
        reason = f"{inbox.name} approves or declines each message first."
        return Explanation("waiting", "Held for approval", reason, f"dingbus approve {message.id}")
    if message.state == "read":
        return Explanation("ok", "Read")
    if message.result and message.result.status == "failed":
        return Explanation("fault", "The work failed", f"So {inbox.name} reported.")
    if message.result:
        return Explanation("ok", "Done")
    if message.state == "archived":
        if "read" in details:
            return Explanation("ok", "Read and archived")
        is_handled = message.delivery == "delivered"
        return Explanation("ok", "Delivered and archived" if is_handled else "Archived unread")
    return _about_unread(trace, inbox, details)


def _about_unread(trace: Trace, inbox: Inbox, details: dict[str, str]) -> Explanation:
    message = trace.message
    if message.delivery == "failed":
        headline = f"Stored, but the DING failed after {counted(message.attempts, 'attempt')}"
        return Explanation(
            "fault", headline, details.get("error", ""), f"dingbus retry {message.id}"
        )
    if message.delivery == "delivered":
        what = "Wake confirmed" if "confirmed" in details else "DING sent"
        is_overdue = "stranded" in details or "ignored" in details
        return Explanation("warning" if is_overdue else "waiting", f"{what}, not yet read")
    if "admitted" in details or trace.history[-1].what in _OF_A_STARTED_TURN:
        return Explanation("waiting", "Handed to a turn of the agent, not yet read")
    if "no-wake" in details and "retried" not in details:
        reason = f"It asked for no DING, so it waits for the next turn of {inbox.name}."
        return Explanation("waiting", "Stored, not yet read", reason)
    if why := inbox.why_waiting:
        return Explanation("warning" if inbox.warning else "waiting", _NOT_WOKEN, *why)
    if not inbox.recipient.transport:
        reason = f"{inbox.name} takes no DINGs: it fetches its messages itself."
        return Explanation("waiting", _NOT_WOKEN, reason, f"dingbus wait {inbox.name}")
    if trace.waits_for:
        reason = f"It waits for {wait_in_words(trace)}."
        if trace.waits_until:
            what, until = wait_in_words(trace), format_time(trace.waits_until)
            reason = f"By the options of {inbox.name} it waits for {what}, until {until}."
        command = f"dingbus trace {trace.waits_behind}" if trace.waits_behind else ""
        return Explanation("waiting", "Stored; the DING waits", reason, command)
    if reason := details.get("error") or details.get("deferred", ""):
        return Explanation("warning", "Stored; the DING will be tried again", reason)
    return Explanation("waiting", "Stored, and on its way")
