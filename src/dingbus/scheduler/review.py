"""Keeps the sources going when Redis's clock has gone back."""

import math
import time

from dingbus import logs
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases
from dingbus.store.stats import heartbeats

_SECONDS_BETWEEN_REVIEWS = 10


class Review:
    """Looks over the stored times now and then, and at once when it sees the clock go back."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_time = 0
        self._due_at = -math.inf

    def look(self) -> None:
        now = self._store.now()
        if now < self._last_time or time.monotonic() >= self._due_at:
            heartbeats.everyone(self._store)  # Reading ends the heartbeats from the future.
            for name in leases.review(self._store):
                logs.warning("Redis's clock went back; the source goes on from now", source=name)
            self._due_at = time.monotonic() + _SECONDS_BETWEEN_REVIEWS
        self._last_time = now
