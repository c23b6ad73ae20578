"""The way from `emit` to the gate: after what the spool holds, and into it if Redis is away."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dingbus import settings
from dingbus.cli.render import output
from dingbus.errors import DingbusError, RedisAway
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.places import SPOOL_WAITING
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.inbox import waits

if TYPE_CHECKING:
    from dingbus.spool.spool import Spool

T = TypeVar("T")

_SECONDS_FOR_ANOTHER_DRAIN = 2


class Emitter:
    def __init__(self, *, may_spool: bool) -> None:
        self._store, self._home = Store.open(), settings.home()
        self._may_spool = may_spool
        self._is_drained = False
        self._spool_until = 0.0
        self._reason = (
            f"Redis at {self._store.address} is not available. "
            "The event waits on this host for `dingbus up` or the next `emit`."
        )

    @cached_property
    def _spool(self) -> "Spool":
        from dingbus.spool.spool import Spool

        return Spool(self._home)

    def accept_all(self, envelopes: list[ValidEnvelope]) -> Sequence[Receipt | Spooled]:
        receipts = self._unless_away(lambda: gate.accept_all(self._store, envelopes))
        return self._spool.put(envelopes, self._reason) if receipts is None else receipts

    def accept_each(self, items: list[ValidEnvelope | DingbusError]) -> Sequence[Outcome]:
        """An outcome for each item; a refusal among the items is its own."""
        valid = [item for item in items if isinstance(item, dict)]
        outcomes: list[Outcome]
        try:
            admitted = self._unless_away(lambda: gate.accept_each(self._store, valid))
            outcomes = [*(self._spool.put(valid, self._reason) if admitted is None else admitted)]
        except DingbusError as refusal:
            outcomes = [refusal] * len(valid)
        remaining = iter(outcomes)
        return [next(remaining) if isinstance(item, dict) else item for item in items]

    def peek(self, envelopes: list[ValidEnvelope]) -> Sequence[Receipt | Spooled | None]:
        """What stands for each event already, on the bus or else in the spool."""
        known = self._unless_away(lambda: gate.peek(self._store, envelopes))
        if known is not None:
            return known
        return [
            Spooled(each, self._reason) if self._spool.holds(each) else None for each in envelopes
        ]

    def wait_for_dings(self, outcomes: Iterable[Outcome], seconds: float | None) -> None:
        if seconds is not None and (stored := [o for o in outcomes if isinstance(o, Receipt)]):
            waits.wait_for_dings(self._store, stored, seconds)

    def _unless_away(self, action: Callable[[], T]) -> T | None:
        """None if the spool should take over.

        Redis is then left alone for as long as it kept us waiting, so that a time-out is not
        paid again for each line of a batch.
        """
        if time.monotonic() < self._spool_until:
            return None
        started = time.monotonic()
        try:
            self._drain()
            return action()
        except RedisAway:
            if not self._may_spool:
                raise
            self._is_drained = False
            self._spool_until = time.monotonic() + (time.monotonic() - started)
            return None

    def _drain(self) -> None:
        if self._is_drained:
            return
        try:
            if self._may_have_spooled():
                self._spool.drain(self._store, patience=_SECONDS_FOR_ANOTHER_DRAIN)
        except RedisAway:
            raise
        except DingbusError as error:  # Others' trouble must not cost this event.
            output.warn(f"The spool was not drained. {error}")
        self._is_drained = True

    def _may_have_spooled(self) -> bool:
        try:
            return any((self._home / SPOOL_WAITING).iterdir())
        except OSError as error:  # Any other error is for the drain to meet and word.
            return not isinstance(error, FileNotFoundError)


def show(receipt: Receipt | Spooled, *, as_json: bool) -> None:
    if isinstance(receipt, Receipt):
        output.receipt(receipt, as_json=as_json)
        return
    text = f"spooled {receipt.event_id} for {receipt.recipient}"
    output.report(receipt.to_json(), text, as_json=as_json)
    if not as_json:
        output.warn(receipt.reason)
