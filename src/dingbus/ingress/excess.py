"""A route's `rate_limit`, and the requests over it whose providers would not come again.

Those wait on a disk of their own, since the spool is drained as fast as Redis allows, and a
recipient's other events would queue behind them there.
"""

import asyncio
import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dingbus.errors import InvalidInput, TryAgain
from dingbus.ingress.intake import Intake
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.names import POSTMASTER
from dingbus.model.receipt import Receipt
from dingbus.model.route import Rate, Route
from dingbus.model.times import format_duration
from dingbus.spool import refused
from dingbus.spool.disk import Batch, from_line
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.spool import Spool
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate

# What no rule could read is limited apart, so that it shuts out nothing that a rule wants.
_UNREAD = "+unread"
_REQUESTS_IN_A_TURN = 200


class Allowance:
    """A token bucket that starts full."""

    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self.arrivals = asyncio.Lock()  # Keeps requests in order while one is written to disk.
        self._lock = threading.Lock()
        self._tokens = float(rate.requests)
        self._counted_at = time.monotonic()

    def take(self) -> bool:
        return self._add(-1) >= 1

    def give_back(self) -> None:
        self._add(1)

    def seconds_to_wait(self) -> int:
        return max(0, math.ceil((1 - self._add(0)) * self.rate.seconds / self.rate.requests))

    def _add(self, change: int) -> float:
        """Returns the tokens before the change, which is made unless it would overdraw them."""
        with self._lock:
            now = time.monotonic()
            earned = (now - self._counted_at) * self.rate.requests / self.rate.seconds
            before = min(self.rate.requests, self._tokens + earned)
            self._tokens = before + change if before + change >= 0 else before
            self._counted_at = now
            return before


class RateLimits:
    """Those of all routes. They outlast a change of the file, as does what waits for them."""

    def __init__(self, home: Path, store: Store, intake: Intake) -> None:
        self._store, self._intake = store, intake
        self._aside, self._spool = Spool(home / "excess"), Spool(home)
        self._excess = self._aside.disk
        self._allowances: dict[str, Allowance] = {}

    def follow(self, routes: Mapping[str, Route]) -> None:
        allowances = {}
        for name, route in routes.items():
            for queue in (name.lower(), name.lower() + _UNREAD):
                if rate := route.rate_limit:
                    old = self._allowances.get(queue)
                    allowances[queue] = old if old and old.rate == rate else Allowance(rate)
        self._allowances = allowances

    async def submit(
        self, name: str, route: Route, envelopes: Sequence[ValidEnvelope], *, may_refuse: bool
    ) -> list[Outcome]:
        """`Intake.submit` within the limit, which counts a request only if it makes a message."""
        recipients = {envelope["recipient"] for envelope in envelopes}
        is_unread = recipients == {POSTMASTER} and POSTMASTER not in route.recipients
        queue = name.lower() + (_UNREAD if is_unread else "")
        if not (envelopes and (allowance := self._allowances.get(queue))):
            return await self._intake.submit(envelopes, attended=False)
        async with allowance.arrivals:
            is_counted = not (self._excess.waiting / queue).exists() and allowance.take()
            if not (is_counted or await asyncio.to_thread(self._are_repeats, envelopes)):
                if may_refuse:
                    raise _refusal(allowance)
                reason = f"{_in_words(allowance.rate)} This follows in its turn."
                put = partial(self._aside.put, envelopes, reason, unwanted=True, queue=queue)
                return [*await asyncio.to_thread(put)]
        outcomes = await self._intake.submit(envelopes, attended=False)
        if is_counted and not any(map(_makes_a_message, outcomes)):
            allowance.give_back()
        return outcomes

    def release(self) -> None:
        """Move what is due into the spool. To be called again and again."""
        failures = []
        for queue in self._excess.recipients():
            try:
                self._release(queue, self._allowances.get(queue))
            except (OSError, TryAgain) as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _are_repeats(self, envelopes: Sequence[ValidEnvelope]) -> bool:
        return bool(self._intake.ask(lambda store: all(gate.peek(store, envelopes))))

    def _release(self, queue: str, allowance: Allowance | None) -> None:
        if allowance and allowance.seconds_to_wait():
            return
        moved: set[bytes] = set()  # The gate may not know of these yet.
        for batch in self._excess.batches(queue)[:_REQUESTS_IN_A_TURN]:
            if allowance and not allowance.take():
                return
            with suppress(FileNotFoundError):  # Another server of this home was quicker.
                is_new = self._move(queue, batch, moved)
                if allowance and not is_new:
                    allowance.give_back()
        self._excess.close_if_empty(queue)

    def _move(self, queue: str, batch: Batch, moved: set[bytes]) -> bool:
        """Says whether it is new. A kill leaves it in both places, and the gate takes it once."""
        envelopes, lines = [], self._excess.read(queue, batch)
        refused.report_lost(self._spool.disk, self._store, queue, batch, len(lines))
        for line in lines:
            try:
                envelopes.append(from_line(line))
            except InvalidInput as damage:
                refused.keep_damaged(self._spool.disk, self._store, queue, line, damage)
        keys = {gate.gate_key(e["recipient"], e["source"], e["event_id"]) for e in envelopes}
        is_new = not (keys <= moved or self._are_repeats(envelopes))
        moved |= keys
        stalled = self._spool.waiting_for({each["recipient"].lower() for each in envelopes})
        self._spool.put(envelopes, "", unwanted=any(stalled.values()))
        self._excess.remove(queue, batch)
        return is_new


def _makes_a_message(outcome: Outcome) -> bool:
    is_created = isinstance(outcome, Receipt) and outcome.outcome == "created"
    return is_created or isinstance(outcome, Spooled)


def _in_words(rate: Rate) -> str:
    period = format_duration(rate.seconds)
    return f"This route takes {rate.requests:,} requests in {period} (rate_limit)."


def _refusal(allowance: Allowance) -> TryAgain:
    seconds = allowance.seconds_to_wait() or 1
    message = f"{_in_words(allowance.rate)} Try again in {format_duration(seconds)}."
    return TryAgain("rate_limited", message, retry_after=seconds)
