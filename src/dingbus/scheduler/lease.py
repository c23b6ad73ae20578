"""A source's lease in the hands of a thread. What it writes outlasts any outage of Redis."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from dingbus import logs
from dingbus.errors import TryAgain
from dingbus.model.slot_ids import slot_text
from dingbus.runtime import commands, signals
from dingbus.runtime.progress import Activity
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases
from dingbus.store.sources.leases import Lease
from dingbus.store.sources.state import Fields, Record
from dingbus.store.stats.heartbeats import SECONDS_OF_PATIENCE

T = TypeVar("T")

_SECONDS_BETWEEN_RETRIES = 0.5


class Interrupted(Exception):
    """The holder must stop here. Whoever takes the source next finishes what it began."""


class HeldLease:
    def __init__(self, store: Store, lease: Lease) -> None:
        self.store = store
        self.lease = lease
        self.source = lease.source
        self.retired = {name.lower() for name in lease.retired}
        self.template = lease.source.envelope()
        self.last_success = lease.state.last_success
        self.cancelled = threading.Event()
        self.waiting = ""  # Why it cannot go on; the runner passes this to `source ls`.
        self._seconds_waited = 0.0
        self._outage = logs.Outage(f"source {self.source.name}")
        longest_run = math.inf if self.source.follow else self.source.timeout
        self.activity = Activity(f"source {self.source.name}", longest_run + SECONDS_OF_PATIENCE)

    @property
    def recipients(self) -> list[str]:
        """Those that have not retired. If all have, an event that exists is still theirs."""
        live = [name for name in self.source.to if name.lower() not in self.retired]
        return live or list(self.source.to)

    def persist(self, action: Callable[[], T]) -> T:
        """Repeat `action` through temporary refusals, until this holder is told to stop."""
        while True:
            self.activity.moved()
            began = time.monotonic()
            try:
                result = action()
            except TryAgain as refusal:
                self._outage.seen(refusal)
                self.waiting = refusal.message
                if signals.is_stopping() or self.cancelled.wait(_SECONDS_BETWEEN_RETRIES):
                    raise Interrupted from refusal
                self._seconds_waited += time.monotonic() - began
            else:
                self._outage.over()
                self.waiting = ""
                return result

    def running_time(self) -> float:
        """A clock that stands still while the source is blocked: that is not its command's time."""
        return time.monotonic() - self._seconds_waited

    def environment(self, **variables: str) -> dict[str, str]:
        variables["DINGBUS_LAST_SUCCESS"] = slot_text(at) if (at := self.last_success) else ""
        folder = {"PWD": self.source.dir} if self.source.dir else {}
        own = {**folder, **self.source.env, **variables}
        return self.persist(lambda: commands.environment(self.store, own))

    def now(self) -> int:
        return self.persist(self.store.now)

    def advance(
        self, fields: Fields, record: Record | None = None, *, unless_revised: bool = False
    ) -> None:
        """Change the source's state and add to its history, in one write."""
        step = os.urandom(8).hex()
        if not self.persist(
            lambda: leases.advance(
                self.store, self.lease, step, fields, record, unless_revised=unless_revised
            )
        ):
            raise Interrupted
