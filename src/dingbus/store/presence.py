"""Which roles are alive on which hosts."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dingbus.errors import DingbusError
from dingbus.store import keys
from dingbus.store.connection import Store

_SECONDS_BETWEEN_BEATS = 2
_LIFETIME_MILLIS = 7_000


@dataclass(frozen=True)
class Presence:
    """A process's last heartbeat. `clock` is its own time then; the others are Redis's."""

    role: str
    host: str
    pid: int
    clock: int
    seen_at: int
    alive_until: int
    details: dict[str, Any]


@contextmanager
def announce(
    store: Store, role: str, host: str, details: Callable[[], dict[str, Any]] = dict
) -> Iterator[None]:
    """Show this process as alive, from a thread, for as long as the block runs."""
    instance = os.urandom(6).hex()
    ended = threading.Event()

    def beat(lifetime: int) -> None:
        own = {"role": role, "host": host, "pid": os.getpid(), "details": details()}
        own["clock"] = round(time.time() * 1000)
        with suppress(DingbusError, OSError):
            store.run("beat", f"{role}:{host}", instance, lifetime, json.dumps(own))
            # For a container's health check, which must be cheap and about this container.
            if folder := os.environ.get("DINGBUS_HEARTBEAT_FOLDER"):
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


def everyone(store: Store) -> list[Presence]:
    """The live processes, and for each role and host the last that stopped."""
    stored = store.call(lambda client: client.hvals(keys.ROLES))
    return [Presence(**json.loads(each)) for each in stored]


def is_alive(store: Store, role: str, host: str, pid: int | None = None) -> bool:
    now = store.now()
    return any(
        (each.role, each.host) == (role, host)
        and each.alive_until > now
        and pid in (None, each.pid)
        for each in everyone(store)
    )
