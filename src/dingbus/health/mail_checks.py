"""What can be wrong with an inbox, and how to put it right."""

from collections.abc import Iterator

from dingbus.health.finding import Finding
from dingbus.health.inboxes import Inbox
from dingbus.health.snapshot import Snapshot
from dingbus.names import POSTMASTER
from dingbus.text import counted
from dingbus.times import format_age, format_duration


def failed_dings(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        if inbox.failures:
            first = inbox.failures[0]
            errors = [fact.detail for fact in first.history if fact.what == "error"]
            yield Finding(
                "dings",
                "fault",
                f"{counted(inbox.tally.failed, 'DING')} to {inbox.name} failed"
                + (f": {errors[-1]}" if errors else "."),
                "Mend the cause, then try again:",
                _retry_command(inbox),
                recipient=inbox.name,
                message_id=first.message.id,
            )


def _retry_command(inbox: Inbox) -> str:
    if inbox.tally.failed <= len(inbox.failures):
        return "dingbus retry " + " ".join(trace.message.id for trace in inbox.failures)
    return (
        f"dingbus ls {inbox.name} --unread --json "
        "| jq -r 'select(.delivery == \"failed\").id' | xargs dingbus retry"
    )


def stranded_mail(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        if inbox.is_stranded:
            yield Finding(
                "stranded",
                "fault",
                f"{inbox.name} has {counted(inbox.waiting, 'message')} "
                f"waiting, the oldest for {format_age(inbox.oldest_age or 0)}; "
                f"its alert_after is {format_duration(inbox.recipient.alert_after)}.",
                *_way_out(inbox),
                recipient=inbox.name,
            )


def _way_out(inbox: Inbox) -> tuple[str, str]:
    name, recipient = inbox.name, inbox.recipient
    if recipient.status == "paused":
        return "It is paused. Let its DINGs go on:", f"dingbus recipient resume {name}"
    if recipient.status == "retired":
        return "Its successor has no room. Make some:", f"dingbus ls {recipient.successor} --unread"
    if inbox.tally.held:
        return "Approve or decline what is held, and read the rest:", f"dingbus ls {name}"
    if inbox.lacks_worker:
        return f"Its host has no worker. Run on {recipient.host}:", "dingbus up --detach"
    if inbox.obstacle:
        return "Its agent has no open session. Start one, or look:", f"dingbus ls {name} --unread"
    return "Read or archive what waits, or retire the recipient:", f"dingbus ls {name} --unread"


def full_inboxes(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        limit = inbox.recipient.max_unread
        if inbox.waiting >= limit:
            yield Finding(
                "room",
                "fault",
                f"{inbox.name} is at its limit of {counted(limit, 'unread message')}, "
                "so it refuses new ones.",
                "Read or archive some, or raise the limit:",
                f"dingbus recipient add {inbox.name} --max-unread {2 * limit}",
                recipient=inbox.name,
            )


def unseen_alerts(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        if inbox.recipient.key == POSTMASTER and inbox.tally.unread and not inbox.is_stranded:
            yield Finding(
                "alerts",
                "warning",
                f"{inbox.name} has {counted(inbox.tally.unread, 'unread alert')}.",
                "Read them:",
                f"dingbus ls {inbox.name} --unread",
                recipient=inbox.name,
            )


CHECKS = {
    "dings": (failed_dings, "No unread message has a failed DING."),
    "stranded": (stranded_mail, "Nothing has waited longer than its alert_after."),
    "room": (full_inboxes, "No inbox is full."),
    "alerts": (unseen_alerts, "No new alert waits for postmaster."),
}
