"""A source's lease in the hands of a thread. What it writes outlasts any outage of Redis."""

import math
import os
import threading
from collections.abc import Callable
from typing import TypeVar

from dingbus import logs
from dingbus.errors import TryAgain
from dingbus.runtime import signals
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
        self.cancelled = threading.Event()
        self.waiting = ""  # Why it cannot go on; the runner passes this to `source ls`.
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
            try:
                result = action()
            except TryAgain as refusal:
                self._outage.seen(refusal)
                self.waiting = refusal.message
                if signals.is_stopping() or self.cancelled.wait(_SECONDS_BETWEEN_RETRIES):
                    raise Interrupted from refusal
            else:
                self._outage.over()
                self.waiting = ""
                return result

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
