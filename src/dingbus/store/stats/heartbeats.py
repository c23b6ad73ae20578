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
            store.run("stats/beat", f"{role}:{host}", instance, lifetime, json.dumps(own))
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


def everyone(store: Store) -> list[Heartbeat]:
    """The live processes, and for each role and host the last that stopped."""
    return [
        Heartbeat(**json.loads(each)) for each in store.run("stats/heartbeats", _LIFETIME_MILLIS)
    ]


def alive_on(store: Store, host: str) -> set[tuple[str, int]]:
    """The role and id of each live process."""
    heartbeats, now = everyone(store), store.now()
    live = (each for each in heartbeats if each.host == host and each.alive_until > now)
    return {(each.role, each.pid) for each in live}


def is_alive(store: Store, role: str, host: str, pid: int | None = None) -> bool:
    return any(name == role and pid in (None, own) for name, own in alive_on(store, host))
