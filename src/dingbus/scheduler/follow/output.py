"""Where a long-running source's lines go.

A slot's command can be run again, but a line that was read exists nowhere else. So while Redis is
away the lines go to the spool, and later ones queue behind them there.
"""

import time
from collections.abc import Collection, Sequence
from functools import partial

from dingbus import logs, settings
from dingbus.errors import DingbusError, RedisAway
from dingbus.scheduler.events import Emission, Event
from dingbus.scheduler.lease import HeldLease
from dingbus.spool.spool import Spool


class Output:
    def __init__(self, held: HeldLease) -> None:
        self._held = held
        self._recipients = [name.lower() for name in held.source.to]
        self._spool = Spool(settings.home())
        self._spool_until = 0.0
        self._outage = logs.Outage(f"storing the lines of {held.source.name}")

    def emit(self, events: Sequence[Event]) -> None:
        emission = Emission(self._held, events)
        emission.see_through(partial(self._attempt, emission))

    def _attempt(self, emission: Emission) -> None:
        if (started := time.monotonic()) >= self._spool_until:
            try:
                emission.spool(only=self._still_spooled())
                emission.attempt()
            except RedisAway as error:
                self._outage.seen(error)
                # As long again as it kept us waiting, so that not every line pays a time-out.
                self._spool_until = 2 * time.monotonic() - started
            else:
                self._outage.over()
        emission.spool()

    def _still_spooled(self) -> Collection[str]:
        """The recipients with envelopes in the spool, after an attempt to drain it.

        Left to the worker's own drain, a busy source would never find the spool empty again.
        """
        if not all(self._spool.waiting_for(self._recipients).values()):
            try:
                self._spool.drain(self._held.store, seconds=1, patience=1)
            except RedisAway:
                raise
            except DingbusError:  # The worker's own drain reports it.
                pass
        return self._spool.waiting_for(self._recipients)
