"""What can be wrong with an inbox, and how to put it right."""

from collections import defaultdict
from collections.abc import Iterator

from dingbus.health.inboxes import Inbox
from dingbus.health.snapshot import Snapshot
from dingbus.model.names import POSTMASTER
from dingbus.model.status import Finding
from dingbus.model.text import counted, some_of
from dingbus.model.times import format_age, format_duration

# Longer than a dead worker's lease, and than a busy host needs to start a DING.
_LATE_SECONDS = 10
_LONG_DEFERRED_SECONDS = 600
_MOST_NAMED = 5


def broken_inboxes(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        if fault := inbox.progress.fault:
            yield Finding(
                "inboxes",
                "fault",
                f"The store cannot work on the inbox of {inbox.name}: {fault}",
                "If another program writes under dingbus's keys, stop it, and undo what it wrote "
                "or restore a backup. Otherwise this is a bug in dingbus: please report it. "
                "The work is tried again every 5 seconds, and other inboxes go on.",
                recipient=inbox.name,
            )


def late_dings(snapshot: Snapshot) -> Iterator[Finding]:
    late = defaultdict(list)
    for inbox in snapshot.inboxes:
        due_at = inbox.progress.due_at
        # A missing worker is a fault of its own.
        if due_at and not inbox.lacks_worker and (age := snapshot.age(due_at)) > _LATE_SECONDS:
            late[inbox.recipient.host].append((age, inbox.name))
    for host, found in late.items():
        found.sort(reverse=True)
        names = some_of([name for _, name in found], _MOST_NAMED)
        yield Finding(
            "late",
            "fault",
            f"DINGs to {names} are late by up to {format_age(found[0][0])}, "
            f"although a worker is alive on {host}.",
            f"It is stuck or has too much in hand; its log says which. Restart it on {host}, "
            "or add another:",
            "dingbus worker",
            recipient=found[0][1],
            host=host,
        )


def repeated_dings(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        progress, waiting = inbox.progress, counted(inbox.progress.queued, "message")
        is_alarming = progress.is_alarming
        deferred_for = snapshot.age(progress.deferred_since) if progress.deferred_since else 0
        if progress.failing_since and (progress.queued or is_alarming) and not inbox.counts.failed:
            failing_for = format_age(snapshot.age(progress.failing_since))
            what = f"have been failing for {failing_for}, with {waiting} queued: {progress.error}"
            if progress.failing_group:
                what = f"in the group {progress.failing_group} {what}"
        elif deferred_for > _LONG_DEFERRED_SECONDS and not inbox.wait:
            what = f"have been put off for {format_age(deferred_for)}, with {waiting} queued."
        else:
            continue
        yield Finding(
            "attempts",
            "fault" if is_alarming and progress.queued else "warning",
            f"DINGs to {inbox.name} {what}",
            "Mend the cause. `dingbus trace` on the latest of these shows each attempt:",
            f"dingbus ls {inbox.name} --all",
            recipient=inbox.name,
        )


def unfinished_retirements(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        recipient = inbox.recipient
        left = inbox.waiting + inbox.counts.scheduled
        if recipient.status == "retired" and left and not inbox.is_stranded:
            successor = f" --successor {recipient.successor}" if recipient.successor else ""
            yield Finding(
                "retiring",
                "warning" if snapshot.count("worker") else "fault",
                f"{inbox.name} has retired, and still holds {counted(left, 'message')}.",
                "A worker passes them on as the successor has room. To do it now:",
                f"dingbus recipient retire {inbox.name}{successor}",
                recipient=inbox.name,
            )


def failed_dings(snapshot: Snapshot) -> Iterator[Finding]:
    for inbox in snapshot.inboxes:
        if inbox.failures:
            first = inbox.failures[0]
            errors = [fact.detail for fact in first.history if fact.what == "error"]
            yield Finding(
                "dings",
                "fault",
                f"{counted(inbox.counts.failed, 'DING')} to {inbox.name} failed"
                + (f": {errors[-1]}" if errors else "."),
                "Mend the cause, then try again:",
                _retry_command(inbox),
                recipient=inbox.name,
                message_id=first.message.id,
            )


def _retry_command(inbox: Inbox) -> str:
    if inbox.counts.failed <= len(inbox.failures):
        return "dingbus retry " + " ".join(trace.message.id for trace in inbox.failures)
    return f"dingbus retry --failed {inbox.name}"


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
    if inbox.counts.held and inbox.recipient.status == "active":
        return "Approve or decline what is held, and read the rest:", f"dingbus ls {inbox.name}"
    fix = "Read or archive what waits, or retire the recipient:"
    return inbox.why_waiting or (fix, f"dingbus ls {inbox.name} --unread")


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
        if inbox.recipient.key == POSTMASTER and inbox.counts.unread and not inbox.is_stranded:
            yield Finding(
                "alerts",
                "warning",
                f"{inbox.name} has {counted(inbox.counts.unread, 'unread alert')}.",
                "Read them:",
                f"dingbus ls {inbox.name} --unread",
                recipient=inbox.name,
            )


CHECKS = {
    "inboxes": (broken_inboxes, "The store can work on every inbox."),
    "late": (late_dings, "No DING that is due is late."),
    "attempts": (repeated_dings, "No DING keeps failing or being put off."),
    "retiring": (unfinished_retirements, "No retired recipient still holds mail."),
    "dings": (failed_dings, "No unread message has a failed DING."),
    "stranded": (stranded_mail, "Nothing has waited longer than its alert_after."),
    "room": (full_inboxes, "No inbox is full."),
    "alerts": (unseen_alerts, "No new alert waits for postmaster."),
}
