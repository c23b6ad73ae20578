"""What can be wrong with an expectation, and how to put it right."""

from collections.abc import Iterator

from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.text import counted, some_of
from dingbus.model.times import format_age
from dingbus.store.expectations.texts import where_to_look

_LATE_SECONDS = 10
_MOST_NAMED = 5
_FIXES = {
    "never emitted": "Look at the producer, and at its host's spool. What it sent before:",
    "not woken": "See why its DING has not arrived:",
    "not read": "See what its recipient has made of it:",
    "not done": "Its recipient has given it no result. See:",
    "failed": "See why:",
}


def unmet(snapshot: Snapshot) -> Iterator[Finding]:
    retired = {
        each.recipient.key for each in snapshot.inboxes if each.recipient.status == "retired"
    }
    for look in snapshot.expectations:
        declared, lapse = look.watch.declared, look.watch.state.lapse
        name, to = declared.name, declared.recipient
        if fault := look.watch.fault:
            yield Finding(
                "expectations",
                "fault",
                f"Expectation {name} cannot be judged: {fault}",
                "If another program writes under dingbus's keys, stop it, and undo what it wrote.",
                recipient=to,
            )
        elif to.lower() in retired:
            yield Finding(
                "expectations",
                "fault" if lapse else "warning",
                f"Expectation {name} {'is overdue' if lapse else 'will not be met'}: "
                f"{to} is retired.",
                "Declare it again with another recipient, or remove it:",
                f"dingbus expect remove {name}",
                recipient=to,
            )
        elif lapse:
            yield Finding(
                "expectations",
                "fault",
                f"Expectation {name} has been overdue for "
                f"{format_age(snapshot.age(lapse.deadline))}: {lapse.stopped} "
                f"({declared.source} to {to}).",
                _FIXES[lapse.stopped],
                where_to_look(declared, lapse.message_id),
                recipient=to,
                message_id=lapse.message_id,
            )


def unwatched(snapshot: Snapshot) -> Iterator[Finding]:
    """A deadline that was met can wait to be judged; one that may owe an alert cannot."""
    late = [
        look.watch.declared.name
        for look in snapshot.expectations
        if (look.watch.state.owed or not look.watch.is_settled)
        and snapshot.age(look.due_at) > _LATE_SECONDS
    ]
    has_role = snapshot.count("worker") or snapshot.count("scheduler")
    start = ("Keep a worker or a scheduler running, on any host:", "dingbus up --detach")
    if late:
        yield Finding(
            "deadlines",
            "fault",
            f"Nobody has judged {some_of(late, _MOST_NAMED)} since it was due, "
            "so an alert may be missing.",
            *(("See the roles' logs. To judge now:", "dingbus expect ls") if has_role else start),
        )
    elif snapshot.expectations and not has_role:
        yield Finding(
            "deadlines",
            "warning",
            f"No worker or scheduler watches {counted(len(snapshot.expectations), 'expectation')}, "
            "so an alert waits for the next ls, status or doctor.",
            *start,
        )


CHECKS = {
    "deadlines": (unwatched, "No expectation goes unwatched."),
    "expectations": (unmet, "No expectation is overdue."),
}
