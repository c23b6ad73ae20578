"""This process's heartbeat, which also says what of its work is stalled."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.model.times import local_millis
from dingbus.runtime import progress
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.store.backend.store import Store
from dingbus.store.stats import heartbeats

_SECONDS_BETWEEN_BEATS = 2


def announce(
    store: Store, role: str, host: str, details: Callable[[], dict[str, Any]] = dict
) -> AbstractContextManager[None]:
    """Show this process as alive for as long as the block runs."""
    instance, outage = os.urandom(6).hex(), logs.Outage("heartbeat")
    running = version("dingbus")  # Now, since an upgrade changes the answer but not this process.

    def beat(lifetime: int = heartbeats.LIFETIME_MILLIS) -> None:
        stalls = progress.stalls()
        told = {**details(), "stalls": stalls} if stalls else details()
        own = {"role": role, "host": host, "pid": os.getpid(), "details": told, "version": running}
        try:
            heartbeats.write(store, {**own, "clock": local_millis()}, instance, lifetime)
        except DingbusError as error:
            outage.seen(error)
            progress.excuse_all()
            return
        outage.over()
        # For a container's health check, which must be cheap and about this container.
        if (folder := os.environ.get("DINGBUS_HEARTBEAT_FOLDER")) and not stalls:
            with suppress(OSError):
                Path(folder, f"{role}.heartbeat").touch()

    task = PeriodicTask("heartbeat", beat, _SECONDS_BETWEEN_BEATS, at_end=partial(beat, 0))
    return repeating(task, seconds_to_end=_SECONDS_BETWEEN_BEATS)
