"""Runs a host's sources side by side, each in a thread, and keeps their leases alive."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.runtime import signals
from dingbus.runtime.supervisor import Chore, doing
from dingbus.scheduler.follow.follower import follow
from dingbus.scheduler.lease import Holding, Interrupted
from dingbus.scheduler.tick import tick
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import alerts
from dingbus.store.sources import leases, sources
from dingbus.store.sources.leases import RELEASED, Kind
from dingbus.store.stats.progress import Activity

MOST_SOURCES = 1_000

_SECONDS_TO_FINISH = 10


class Runner:
    def __init__(self, store: Store, host: str) -> None:
        self._store = store
        self._host = host
        self._in_hand: set[Holding] = set()
        self._failing: dict[str, Activity] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """When the block ends, a slot's command gets a few seconds to finish."""
        with doing([Chore("source leases", self._renew)]):
            try:
                yield
            finally:
                self._stop()

    def start_due(self, kind: Kind, only: str = "") -> None:
        room = 0 if signals.is_stopping() else MOST_SOURCES - len(self._in_hand)
        for lease in leases.take(self._store, self._host, kind, room=room, only=only):
            holding = Holding(self._store, lease)
            self._in_hand.add(holding)
            try:
                threading.Thread(target=self._serve, args=[holding], daemon=True).start()
            except RuntimeError as error:  # In hand, its lease would be renewed for ever.
                self._in_hand.remove(holding)
                self._report(holding, error)

    def _serve(self, holding: Holding) -> None:
        try:
            with suppress(Interrupted), holding.activity.under_way():
                (follow if holding.source.follow else tick)(holding)
            with suppress(Interrupted):
                holding.advance(RELEASED)
            self._failing.pop(holding.source.name, None)
        except Exception as error:  # Its lease runs out, and then it is tried again.
            self._report(holding, error)
        finally:
            self._in_hand.remove(holding)

    def _report(self, holding: Holding, error: Exception) -> None:
        source, kind = holding.source, type(error).__name__
        logs.warning("source interrupted", source=source.name, error=f"{kind}: {error}")
        self._failing.setdefault(source.name, Activity(f"source {source.name}")).failed(error)
        with suppress(DingbusError):
            alerts.raise_alert(
                self._store,
                about=source.to[0],
                kind="source",
                cause=f"{source.name}:{holding.lease.state.settled_until}:{kind}",
                subject=f"The worker on {self._host} cannot run source {source.name}",
                body=f"{kind}: {error}\nIt keeps trying.\n",
            )

    def _renew(self) -> None:
        if held := list(self._in_hand):
            verdicts = leases.renew(self._store, [(h.lease, h.waiting) for h in held])
            for holding, may_go_on in zip(held, verdicts, strict=True):
                if not may_go_on:
                    holding.cancelled.set()
            self._notice_restored({each.source.name: each for each in held if each.retired})

    def _notice_restored(self, held: dict[str, Holding]) -> None:
        for stored in sources.read(self._store, *held) if held else ():
            held[stored.source.name].retired = {name.lower() for name in stored.retired}

    def _stop(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        while self._in_hand:
            for holding in list(self._in_hand):
                if holding.source.follow or time.monotonic() > deadline:
                    holding.cancelled.set()
            time.sleep(0.05)
