"""What the scheduler and the workers ask of Redis to run sources."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dingbus.model.source import Source
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, operation, script
from dingbus.store.sources import sources
from dingbus.store.sources.state import (
    Fields,
    Record,
    Retired,
    State,
    encode_fields,
    parse_retired,
    parse_source,
)

Kind = Literal["recurring", "followed"]

JOB_FUNCTION = "dingbus.scheduler.tick"
RELEASED: Fields = dict.fromkeys(["token", "lease_until", "doubted", "waiting"])


@dataclass(frozen=True)
class Host:
    """A host with sources. Times are milliseconds."""

    name: str
    due_at: int | None  # Of its first recurring source.
    alarm_at: int | None
    has_tick_waiting: bool


@dataclass(frozen=True)
class Lease:
    """The sole right to run one source, with its state when it was taken."""

    source: Source
    state: State
    taken_at: int
    retired: Retired


@operation
def hosts() -> Steps[tuple[int, list[Host]]]:
    """Redis's time, and every host with sources."""
    now, rows = yield from script("sources/hosts")
    return now, [
        Host(name.decode(), due and int(due), alarm and int(alarm) * 1000, bool(waiting))
        for name, due, alarm, waiting in rows
    ]


@operation
def take(host: str, kind: Kind, *, room: int, only: str = "") -> Steps[list[Lease]]:
    now, rows = yield from script("sources/take", host, kind, os.urandom(8).hex(), room, only)
    return [
        Lease(parse_source(json), State.parse(state), now, parse_retired(retired))
        for json, state, retired in rows
    ]


@operation
def renew(held: Sequence[tuple[Lease, str]]) -> Steps[list[bool]]:
    """For each lease and its reason for waiting, whether its command may go on."""
    arguments = [
        str(value)
        for lease, waiting in held
        for value in (lease.source.name, lease.state.token, lease.state.revision, waiting)
    ]
    return list(map(bool, (yield from script("sources/renew", *arguments))))


@operation
def advance(
    lease: Lease,
    step: str,
    fields: Fields,
    record: Record | None,
    *,
    unless_revised: bool,
) -> Steps[bool]:
    """False if the lease is lost. The same `step` twice in a row is written once."""
    return bool(
        (
            yield from script(
                "sources/advance",
                lease.source.name,
                lease.state.token,
                step,
                lease.state.revision if unless_revised else "",
                encode_fields(fields),
                record.encode() if record else "",
            )
        )
    )


@operation
def review() -> Steps[list[str]]:
    """Bring back the times that lie ahead of a clock that went back. Returns whose they were."""
    cursor, rewound = b"0", []
    while True:
        cursor, more = yield from script("sources/review", cursor)
        rewound += more
        if not int(cursor):
            break
    return [name.decode() for name in rewound]


@operation
def ask(name: str) -> Steps[int]:
    """Ask for a run outside the schedule. Returns the slot under which history will show it."""
    if not (asked := (yield from script("sources/ask", name))):
        raise (yield from sources.unknown.steps(name))
    return int(asked)


def queue_name(host: str) -> str:
    return keys.TICK_QUEUE_NAME + host


def alarm_id(host: str) -> str:
    # As in sources/hosts.lua. RQ allows no dot in an id.
    return queue_name(host).replace(".", "_")
