"""Which roles are alive on which hosts, and which of their work is stalled."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.store.backend.steps import (
    Steps,
    clock,
    operation,
    script,
)
from dingbus.store.backend.store import Store
from dingbus.store.stats import progress

_SECONDS_BETWEEN_BEATS = 2
_LIFETIME_MILLIS = 7_000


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

    @property
    def stalls(self) -> list[progress.Stall]:
        return [progress.Stall(*each) for each in self.details.get("stalls", ())]


@contextmanager
def announce(
    store: Store, role: str, host: str, details: Callable[[], dict[str, Any]] = dict
) -> Iterator[None]:
    """Show this process as alive, from a thread, for as long as the block runs."""
    instance = os.urandom(6).hex()
    ended = threading.Event()
    trouble = logs.Outage("heartbeat")

    def beat(lifetime: int) -> None:
        stalls = progress.stalls()
        told = {**details(), "stalls": stalls} if stalls else details()
        own = {"role": role, "host": host, "pid": os.getpid(), "details": told}
        own["clock"] = round(time.time() * 1000)
        try:
            write(store, own, instance, lifetime)
        except DingbusError as error:
            trouble.seen(error)
            progress.excuse_all()
            return
        trouble.over()
        # For a container's health check, which must be cheap and about this container.
        if (folder := os.environ.get("DINGBUS_HEARTBEAT_FOLDER")) and not stalls:
            with suppress(OSError):
                Path(folder, f"{role}.heartbeat").touch()

    def keep_beating() -> None:
        beat(_LIFETIME_MILLIS)
        while not ended.wait(_SECONDS_BETWEEN_BEATS):
            beat(_LIFETIME_MILLIS)
        beat(0)

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_SECONDS_BETWEEN_BEATS)


@operation
def write(own: dict[str, Any], instance: str, lifetime: int) -> Steps[None]:
    """A lifetime of 0 milliseconds is a clean stop."""
    yield from script(
        "stats/beat", f"{own['role']}:{own['host']}", instance, lifetime, json.dumps(own)
    )


@operation
def everyone() -> Steps[list[Heartbeat]]:
    """The live processes, and for each role and host the last that stopped."""
    return [
        Heartbeat(**json.loads(each))
        for each in (yield from script("stats/heartbeats", _LIFETIME_MILLIS))
    ]


@operation
def alive_on(host: str) -> Steps[set[tuple[str, int]]]:
    """The role and id of each live process."""
    heartbeats, now = (yield from everyone.steps()), (yield from clock())
    live = (each for each in heartbeats if each.host == host and each.alive_until > now)
    return {(each.role, each.pid) for each in live}


@operation
def is_alive(role: str, host: str, pid: int | None = None) -> Steps[bool]:
    return any(
        name == role and pid in (None, own) for name, own in (yield from alive_on.steps(host))
    )
