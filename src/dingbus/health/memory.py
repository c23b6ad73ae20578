"""Whether Redis will run out of memory, and whether what should be deleted is."""

from collections.abc import Iterator

from rich.filesize import decimal

from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.times import format_age, format_duration

_SECONDS_OVERDUE = 60
_SECONDS_BETWEEN_STEPS = 30


def full_redis(snapshot: Snapshot) -> Iterator[Finding]:
    server = snapshot.server
    if server is None or not server.is_filling:
        return
    used = f"Redis uses {decimal(server.used_memory)} of"
    if server.max_memory:
        message = f"{used} {decimal(server.max_memory)}; when full, it refuses messages."
        more_room = "Raise maxmemory"
    else:
        message = f"{used} its machine's {decimal(server.machine_memory)}, and has no maxmemory."
        more_room = "Give it more memory"
    largest = snapshot.largest_inboxes
    if largest:
        sizes = ", ".join(f"{name} (about {decimal(size)})" for name, size in largest)
        message += f" The largest inboxes: {sizes}."
    yield Finding(
        "memory",
        "fault" if server.is_nearly_full else "warning",
        message,
        f"{more_room}, have inboxes delete what they have dealt with (`dingbus recipient add NAME "
        "--retain 30d`), or delete archived messages now, and with --read the read ones too:",
        f"dingbus purge {largest[0][0] if largest else 'NAME'} --older-than 30d",
    )


def late_retention(snapshot: Snapshot) -> Iterator[Finding]:
    is_anybody_sweeping = snapshot.count("worker") or snapshot.count("scheduler")
    for inbox in snapshot.inboxes:
        progress, retain = inbox.progress, inbox.recipient.retain
        if not (retain and progress.deletion_due_at):
            continue
        if (overdue := snapshot.age(progress.deletion_due_at)) < _SECONDS_OVERDUE:
            continue
        message = (
            f"{inbox.name} retains messages for {format_duration(retain)}, and the oldest were due "
            f"to be deleted {format_age(overdue)} ago."
        )
        is_moving = snapshot.age(progress.deletion_planned_at or 0) < _SECONDS_BETWEEN_STEPS
        if not is_anybody_sweeping:
            fix = "With no worker or scheduler, each command deletes only a few. Start them:"
            yield Finding("retention", "fault", message, fix, "dingbus up --detach", inbox.name)
        elif is_moving and not progress.fault:
            fix = "They are being deleted, and this passes when that has caught up."
            yield Finding("retention", "warning", message, fix, recipient=inbox.name)
        else:
            fix = "Deleting does not get on. Another fault here, or a role's log, has the cause."
            yield Finding("retention", "fault", message, fix, "dingbus logs", inbox.name)


CHECKS = {
    "memory": (full_redis, "Redis is not running out of memory."),
    "retention": (late_retention, "Nothing is kept for longer than its inbox's retain."),
}
