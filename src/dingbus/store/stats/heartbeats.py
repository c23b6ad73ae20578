"""Which roles are alive on which hosts, and which of their work is stalled."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from dingbus.store.backend.steps import Steps, clock, operation, script
from dingbus.store.records import known_fields

SECONDS_OF_PATIENCE = 30  # For work that stands still, before it is a stall.
LIFETIME_MILLIS = 7_000


class Stall(NamedTuple):
    activity: str
    seconds: int
    cause: str  # Empty for work that hangs.


@dataclass(frozen=True)
class Heartbeat:
    """A process's last heartbeat. `clock` is its own time then; the others are Redis's."""

    role: str
    host: str
    pid: int
    clock: int
    seen_at: int
    alive_until: int
    details: dict[str, Any]
    version: str | None = None

    @property
    def stalls(self) -> list[Stall]:
        return [Stall(*each) for each in self.details.get("stalls", ())]


@operation
def write(own: dict[str, Any], instance: str, lifetime: int) -> Steps[None]:
    """A lifetime of 0 milliseconds is a clean stop."""
    place = f"{own['role']}:{own['host']}"
    yield from script("stats/beat", place, instance, lifetime, json.dumps(own))


@operation
def everyone() -> Steps[list[Heartbeat]]:
    """The live processes, and for each role and host the last that stopped."""
    stored = yield from script("stats/heartbeats", LIFETIME_MILLIS)
    return [known_fields(Heartbeat, json.loads(each)) for each in stored]


@operation
def alive_on(host: str) -> Steps[set[tuple[str, int]]]:
    """The role and id of each live process."""
    heartbeats, now = (yield from everyone.steps()), (yield from clock())
    live = (each for each in heartbeats if each.host == host and each.alive_until > now)
    return {(each.role, each.pid) for each in live}


@operation
def is_alive(role: str, host: str, pid: int | None = None) -> Steps[bool]:
    alive = yield from alive_on.steps(host)
    return any(name == role and pid in (None, own) for name, own in alive)
