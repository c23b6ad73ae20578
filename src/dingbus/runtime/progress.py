"""Whether this process's repeated work gets anywhere. Its heartbeat carries what does not."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.model.text import shorten
from dingbus.store.stats.heartbeats import SECONDS_OF_PATIENCE, Stall

# Failures that span less are a hiccup.
_SECONDS_OF_FAILING = 3
_MOST_STALLS = 20
_LONGEST_CAUSE = 500

_activities: WeakSet["Activity"] = WeakSet()
_lock = threading.Lock()


class _Failures(NamedTuple):
    first: float
    last: float
    cause: str


class Activity:
    """One kind of repeated work. It logs when an outage begins and ends, as `logs.Outage` does.

    `patience` is how long an attempt may stand still, and how long a failure is remembered.
    """

    def __init__(self, name: str, patience: float = SECONDS_OF_PATIENCE) -> None:
        self._name, self._patience = name, patience
        self._outage = logs.Outage(name)
        self._failures: _Failures | None = None
        self._is_under_way = False
        self._moved_at = 0.0
        with _lock:
            _activities.add(self)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Watch the block, and swallow its exception: one fault must not stop a role."""
        try:
            with self.under_way():
                yield
        except Exception as error:
            self.seen(error)
        else:
            self.over()

    @contextmanager
    def under_way(self) -> Iterator[None]:
        """The block hangs unless it ends, or calls `moved`, within the patience."""
        self.moved()
        self._is_under_way = True
        try:
            yield
        finally:
            self._is_under_way = False

    def moved(self) -> None:
        self._moved_at = time.monotonic()

    def seen(self, error: Exception) -> None:
        self._outage.seen(error)
        self.failed(error)

    def failed(self, error: Exception) -> None:
        """`seen`, for a caller that logs each failure itself."""
        now, earlier = time.monotonic(), self._recent_failures()
        kind = "" if isinstance(error, DingbusError) else f"{type(error).__name__}: "
        cause = shorten(f"{kind}{error}", _LONGEST_CAUSE)
        self._failures = _Failures(earlier.first if earlier else now, now, cause)

    def over(self) -> None:
        self._outage.over()
        self._failures = None

    def start_anew(self) -> None:
        self._failures = None
        self.moved()

    @property
    def is_failing(self) -> bool:
        return self._failures is not None

    def stall(self) -> Stall | None:
        now, failures = time.monotonic(), self._recent_failures()
        if failures and failures.last - failures.first >= _SECONDS_OF_FAILING:
            return Stall(self._name, int(now - failures.first), failures.cause)
        if self._is_under_way and now - self._moved_at > self._patience:
            return Stall(self._name, int(now - self._moved_at), "")
        return None

    def _recent_failures(self) -> _Failures | None:
        failures = self._failures
        return failures if failures and time.monotonic() - failures.last <= self._patience else None


def stalls() -> list[Stall]:
    return sorted(filter(None, (each.stall() for each in _all())))[:_MOST_STALLS]


def excuse_all() -> None:
    """What failed or waited while Redis was away says nothing about this process."""
    for each in _all():
        each.start_anew()


def _all() -> list[Activity]:
    with _lock:
        return list(_activities)
