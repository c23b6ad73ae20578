"""What the scheduler and the workers ask of Redis to run sources."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dingbus.model.source import Source
from dingbus.store import keys
from dingbus.store.backend.store import Store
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


def hosts(store: Store) -> tuple[int, list[Host]]:
    """Redis's time, and every host with sources."""
    now, rows = store.run("sources/hosts")
    return now, [
        Host(name.decode(), due and int(due), alarm and int(alarm) * 1000, bool(waiting))
        for name, due, alarm, waiting in rows
    ]


def take(store: Store, host: str, kind: Kind, *, room: int, only: str = "") -> list[Lease]:
    now, rows = store.run("sources/take", host, kind, os.urandom(8).hex(), room, only)
    return [
        Lease(parse_source(json), State.parse(state), now, parse_retired(retired))
        for json, state, retired in rows
    ]


def renew(store: Store, held: Sequence[tuple[Lease, str]]) -> list[bool]:
    """For each lease and its reason for waiting, whether its command may go on."""
    arguments = [
        str(value)
        for lease, waiting in held
        for value in (lease.source.name, lease.state.token, lease.state.revision, waiting)
    ]
    return list(map(bool, store.run("sources/renew", *arguments)))


def advance(
    store: Store,
    lease: Lease,
    step: str,
    fields: Fields,
    record: Record | None,
    *,
    unless_revised: bool,
) -> bool:
    """False if the lease is lost. The same `step` twice in a row is written once."""
    return bool(
        store.run(
            "sources/advance",
            lease.source.name,
            lease.state.token,
            step,
            lease.state.revision if unless_revised else "",
            encode_fields(fields),
            record.encode() if record else "",
        )
    )


def review(store: Store) -> list[str]:
    """Bring back the times that lie ahead of a clock that went back. Returns whose they were."""
    cursor, rewound = store.run("sources/review", 0)
    while int(cursor):
        cursor, more = store.run("sources/review", cursor)
        rewound += more
    return [name.decode() for name in rewound]


def ask(store: Store, name: str) -> int:
    """Ask for a run outside the schedule. Returns the slot under which history will show it."""
    if not (asked := store.run("sources/ask", name)):
        raise sources.unknown(store, name)
    return int(asked)


def queue_name(host: str) -> str:
    return keys.TICK_QUEUE_NAME + host


def alarm_id(host: str) -> str:
    # As in sources/hosts.lua. RQ allows no dot in an id.
    return queue_name(host).replace(".", "_")
