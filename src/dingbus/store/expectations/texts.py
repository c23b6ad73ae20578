"""Saying where the work stopped, and the two alerts of an episode."""

import shlex

from dingbus.model.expectation import Declared, Stop, timing_of
from dingbus.model.times import format_time, from_millis
from dingbus.store.expectations.state import Alert, Lapse, Sighting
from dingbus.store.keys import STAGES


def stop_of(found: Sighting, reach: str) -> Stop:
    """For a message that has not come as far as `reach`."""
    if found.stage == STAGES["none"]:
        return "never emitted"
    if reach == "woken":
        return "not woken"
    if found.stage in (STAGES["undelivered"], STAGES["failed"]):
        return "failed"
    if found.stage == STAGES["stored"] and not found.pulls:
        return "not woken"
    return "not done" if found.stage == STAGES["read"] else "not read"


def where_to_look(declared: Declared, message_id: str | None) -> str:
    listing = ["dingbus", "ls", declared.recipient, "--all", "--source", declared.source]
    return f"dingbus trace {message_id}" if message_id else shlex.join(listing)


def overdue(declared: Declared, lapse: Lapse, found: Sighting, now: int) -> Alert:
    lines = [
        f"By {_time(lapse.deadline)}, a message from {declared.source} to {declared.recipient} "
        f"should have been {declared.reach} ({timing_of(declared)}).",
        f"Where it stopped: {lapse.stopped}.",
        _what_came(found) if found.at else f"None was stored since {_time(lapse.start)}.",
    ]
    if found.stage == STAGES["undelivered"]:
        lines.append("Its DING ran out of attempts.")
    if found.is_retired:
        lines.append(f"{declared.recipient} is retired, and so refuses every new message.")
    lines += [
        f"See: {where_to_look(declared, found.message_id)}",
        "No further alert is raised until this expectation is met again.",
    ]
    subject = f"{declared.name} is overdue: {lapse.stopped}"
    return Alert(kind="overdue", at=now, subject=subject, body="\n".join(lines) + "\n")


def recovered(declared: Declared, lapse: Lapse, found: Sighting, now: int) -> Alert:
    body = (
        f"A message from {declared.source} to {declared.recipient} has been {declared.reach}, "
        f"for the first time since the deadline at {_time(lapse.deadline)}.\n{_what_came(found)}\n"
    )
    return Alert(kind="recovered", at=now, subject=f"{declared.name} is met again", body=body)


def _what_came(found: Sighting) -> str:
    stored = f"was stored at {_time(found.at or 0)}"
    if not found.message_id:
        return f"The message that came furthest {stored}, and has been deleted."
    return f"Message {found.message_id} {stored}, and is {found.state}."


def _time(millis: int) -> str:
    return format_time(from_millis(millis))
