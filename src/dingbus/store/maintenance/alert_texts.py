"""The subject and the body of each alert that a script can cause."""

from dingbus.model.message import Message
from dingbus.model.text import counted, safe_line
from dingbus.model.times import format_duration, format_time
from dingbus.store.backend.steps import Steps
from dingbus.store.records import Record
from dingbus.store.stats import stats

_HEADLINES = {
    "failed": "The DING for message {id} to {name} failed",
    "ignored": "Message {id} to {name} is still unread after every reminder",
    "expired": "Message {id} to {name} expired unread",
    "unavailable": "Message {id} to {name} will not be read",
}


def about_message(kind: str, record: Record, stands_for_all: bool) -> Steps[tuple[str, str]]:
    """With `stands_for_all`, no alert follows for the rest of its episode or burst."""
    message, name = record.message, record.message.recipient
    reasons = [fact.detail for fact in record.history if fact.what in ("error", "unavailable")]
    subject = _HEADLINES[kind].format(id=message.id, name=name)
    lines = [
        f"Message {message.id} to {name} is {message.state}; its delivery is {message.delivery}.",
        f"Source: {message.source}",
        f"Event id: {message.event_id}",
        *(f"Reason: {safe_line(reason)}" for reason in reasons[-1:]),
        f"History: dingbus trace {message.id}",
    ]
    if message.state == "unread":
        lines.append(f"Once the cause is fixed: dingbus retry {message.id}")
    if stands_for_all and kind == "failed":
        [progress] = yield from stats.progress.steps([name])
        # Side by side, a failure holds up no other group.
        is_side_by_side = progress.under_way or progress.backing_off
        held_up = progress.backing_off if is_side_by_side else progress.queued
        if (affected := progress.failed + held_up) > 1:
            subject += f"; {counted(affected, 'message')} affected"
        lines += [
            f"So far {progress.failed:,} failed, and {progress.queued:,} more wait for their DING.",
            "No further alert is raised until a DING arrives again.",
            f"For all that failed: dingbus retry --failed {name}",
        ]
    elif stands_for_all and message.state != "unread":
        lines.append(f"Others in the same minute raise no alert. See: dingbus ls {name} --all")
    return subject, "\n".join(lines) + "\n"


def stranded(message: Message, alert_after: float) -> tuple[str, str]:
    name, patience = message.recipient, format_duration(alert_after)
    body = (
        f"Message {message.id} from {message.source} has been {message.state} since "
        f"{format_time(message.created_at)}; its delivery is {message.delivery}.\n"
        f"While it waits, later messages to {name} raise no further alert.\n"
        f"Why: dingbus doctor; dingbus trace {message.id}\n"
        f"All that waits: dingbus ls {name}\n"
    )
    return f"{name} has left a message {message.state} for over {patience}", body


def about_inbox(kind: str, name: str, first: Record | None) -> Steps[tuple[str, str]]:
    if kind == "retired":
        return f"{name} retired with unread messages", (
            f"{name} retired without a successor, so its unread messages became unavailable.\n"
            f"List them with `dingbus ls {name} --all`; `dingbus read ID` still shows each.\n"
        )
    [counts] = yield from stats.counts.steps([name])
    if kind == "held" and first:
        return f"{name} holds {counted(counts.held or 1, 'message')} for approval", (
            f"The first of this burst is {first.message.id}, from {first.message.source}.\n"
            f"List them: dingbus ls {name}\n"
            f"Look at one: dingbus read --review {first.message.id}\n"
            "Decide: dingbus approve ID, or dingbus decline ID\n"
        )
    if kind == "recovered":
        left = (
            f"The DING of {counted(counts.failed, 'unread message')} failed meanwhile.\n"
            f"Try again: dingbus retry --failed {name}\n"
        )
        return (
            f"DINGs to {name} arrive again",
            left if counts.failed else "Nothing is left to do.\n",
        )
    [progress] = yield from stats.progress.steps([name])
    return f"The store cannot work on the inbox of {name}", (
        f"Reason: {safe_line(progress.fault or 'it has passed')}\n"
        "Other inboxes go on. What to do: dingbus doctor\n"
    )
