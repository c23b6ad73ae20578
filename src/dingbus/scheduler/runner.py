"""Runs a host's sources side by side, each in a thread, and keeps their leases alive."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.runtime import signals
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.runtime.progress import Activity
from dingbus.scheduler.follower import follow
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.scheduler.tick import tick
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import alerts
from dingbus.store.sources import leases, sources
from dingbus.store.sources.leases import RELEASED, Kind

MOST_SOURCES = 1_000

_SECONDS_TO_FINISH = 10


class Runner:
    def __init__(self, store: Store, host: str) -> None:
        self._store = store
        self._host = host
        self._in_hand: set[HeldLease] = set()
        self._failing: dict[str, Activity] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """When the block ends, a slot's command gets a few seconds to finish."""
        with repeating(PeriodicTask("source leases", self._renew)):
            try:
                yield
            finally:
                self._stop()

    def start_due(self, kind: Kind, only: str = "") -> None:
        room = 0 if signals.is_stopping() else MOST_SOURCES - len(self._in_hand)
        for lease in leases.take(self._store, self._host, kind, room=room, only=only):
            held = HeldLease(self._store, lease)
            self._in_hand.add(held)
            try:
                threading.Thread(target=self._serve, args=[held], daemon=True).start()
            except RuntimeError as error:  # In hand, its lease would be renewed for ever.
                self._in_hand.remove(held)
                self._report(held, error)

    def _serve(self, held: HeldLease) -> None:
        try:
            with suppress(Interrupted), held.activity.under_way():
                (follow if held.source.follow else tick)(held)
            with suppress(Interrupted):
                held.advance(RELEASED)
            self._failing.pop(held.source.name, None)
        except Exception as error:  # Its lease runs out, and then it is tried again.
            self._report(held, error)
        finally:
            self._in_hand.remove(held)

    def _report(self, held: HeldLease, error: Exception) -> None:
        source, kind = held.source, type(error).__name__
        logs.warning("source interrupted", source=source.name, error=f"{kind}: {error}")
        self._failing.setdefault(source.name, Activity(f"source {source.name}")).failed(error)
        with suppress(DingbusError):
            alerts.raise_alert(
                self._store,
                about=source.to[0],
                kind="source",
                cause=f"{source.name}:{held.lease.state.settled_until}:{kind}",
                subject=f"The worker on {self._host} cannot run source {source.name}",
                body=f"{kind}: {error}\nIt keeps trying.\n",
            )

    def _renew(self) -> None:
        if held := list(self._in_hand):
            answers = leases.renew(self._store, [(h.lease, h.waiting) for h in held])
            for each, may_go_on in zip(held, answers, strict=True):
                if not may_go_on:
                    each.cancelled.set()
            self._notice_restored({each.source.name: each for each in held if each.retired})

    def _notice_restored(self, held: dict[str, HeldLease]) -> None:
        for stored in sources.read(self._store, *held) if held else ():
            held[stored.source.name].retired = {name.lower() for name in stored.retired}

    def _stop(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        while self._in_hand:
            for held in list(self._in_hand):
                if held.source.follow or time.monotonic() > deadline:
                    held.cancelled.set()
            time.sleep(0.05)
