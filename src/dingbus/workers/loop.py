"""The standing job: it leases due recipients, DINGs them side by side, and acknowledges."""

import time
from collections.abc import Callable

from dingbus import logs
from dingbus.errors import DingbusError
from dingbus.runtime import signals
from dingbus.runtime.progress import Activity
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.store.delivery.delivery import LEASE_SECONDS, Cycle, Lease, Report
from dingbus.workers import attempt
from dingbus.workers.attempt import Attempt
from dingbus.workers.threads import Threads
from dingbus.workers.transports import call

MOST_IN_HAND = 512
# Only recipients with a DING this young count against this smaller limit, so that those that hang
# make way.
_MOST_STARTING = 64
_SECONDS_TO_COUNT_AS_STARTING = 0.25

_LONGEST_DOORBELL_WAIT = 1
_SECONDS_BETWEEN_CYCLES_WHILE_BUSY = 0.05
_SECONDS_BETWEEN_RENEWALS = LEASE_SECONDS / 4
_SECONDS_BETWEEN_RETRIES = 0.25
# The first cycles of an outage are the ones that may have reached Redis.
_MOST_UNANSWERED = 32
# A cycle for each event of a steady stream would take every other fsync from its producer.
_SECONDS_TO_GATHER_FOR_EACH, _LONGEST_GATHERING = 0.001, 0.016
_ENOUGH_FOR_A_CYCLE = 64


class DeliveryLoop:
    def __init__(self, store: Store, host: str) -> None:
        self._store = store
        self._host = host
        self._threads = Threads()
        self._in_hand: dict[str, Attempt] = {}
        self._reports: list[Report] = []
        self._renewed_at = 0.0
        self._unanswered: list[str] = []
        self._failed_at = 0.0
        self._is_finishing = False
        self._next_due_in: float | None = 0
        self._activity = Activity("delivery")

    def run(self, heartbeat: Callable[[], None]) -> None:
        """Deliver until told to stop: starting an RQ job again would cost twenty round trips."""
        self._next_due_in = 0
        while True:
            self._collect()
            call.processes.trim()
            if signals.is_stopping() and not self._is_finishing:
                self._is_finishing = True
                logs.info("stopping", dings_in_hand=len(self._in_hand))
            if not (self._in_hand or self._reports or self._takes_work()):
                break
            try:
                self._cycle(token := delivery.new_token())
            except DingbusError as error:
                self._unanswered = [*self._unanswered, token][:_MOST_UNANSWERED]
                self._failed_at = time.monotonic()
                self._activity.seen(error)
                if signals.is_stopping() and not self._in_hand:
                    return  # What is not acknowledged is delivered again.
                time.sleep(_SECONDS_BETWEEN_RETRIES)
            else:
                self._activity.over()
                heartbeat()
        if self._is_clogged():
            logs.warning("too many DINGs never returned; restarting this worker")
            signals.stop()

    def _is_clogged(self) -> bool:
        return self._threads.busy - len(self._in_hand) >= MOST_IN_HAND

    def _takes_work(self) -> bool:
        return not signals.is_stopping() and not self._is_clogged()

    def _room(self, now: float) -> int:
        if not self._takes_work():
            return 0
        since = now - _SECONDS_TO_COUNT_AS_STARTING
        young = (each.lease for each in self._in_hand.values() if each.leased_at > since)
        starting = len({lease.recipient.key for lease in young})
        return min(_MOST_STARTING - starting, MOST_IN_HAND - len(self._in_hand))

    def _collect(self) -> None:
        is_more_due = self._next_due_in == 0 and self._room(time.monotonic()) > 0
        must_wait = self._in_hand and not self._reports and not is_more_due
        finished = self._threads.collect(_SECONDS_BETWEEN_CYCLES_WHILE_BUSY if must_wait else 0)
        if seconds := min(map(_seconds_to_gather, finished), default=0):
            time.sleep(seconds)
        for each in finished:
            if not each.is_abandoned:
                self._finish(each.report)
        now = time.monotonic()
        for each in [each for each in self._in_hand.values() if each.is_overdue(now)]:
            self._finish(each.abandon())

    def _finish(self, report: Report) -> None:
        del self._in_hand[report.lease.name]
        self._reports.append(report)
        attempt.log(report)

    def _cycle(self, token: str) -> None:
        asked_at = time.monotonic()
        renews = asked_at > self._renewed_at + _SECONDS_BETWEEN_RENEWALS
        cycle = delivery.cycle(
            self._store,
            self._host,
            room=self._room(asked_at),
            reports=self._reports,
            renew={key: each.lease.token for key, each in self._in_hand.items()} if renews else {},
            doorbell_seconds=0 if self._in_hand or self._reports else self._idle_seconds(),
            token=token,
            unanswered=self._unanswered,
        )
        # Not at once: after a break in the network, an old request may arrive behind a new one.
        if asked_at > self._failed_at + LEASE_SECONDS:
            self._unanswered = []
        self._reports = []
        self._next_due_in = cycle.next_due_in
        if renews:
            self._renewed_at = asked_at
        self._start(cycle, asked_at)

    def _idle_seconds(self) -> float:
        due_in = self._next_due_in
        return _LONGEST_DOORBELL_WAIT if due_in is None else min(due_in, _LONGEST_DOORBELL_WAIT)

    def _start(self, cycle: Cycle, asked_at: float) -> None:
        now = time.monotonic()
        for name in cycle.lost:
            logs.warning("lease lost", recipient=name.partition("\x1f")[0])
            if lost := self._in_hand.pop(name, None):
                lost.is_abandoned = True
        # If this process was paused, another may hold these leases by now. If none does, giving
        # them back spares their recipients the wait.
        was_paused = now > asked_at + LEASE_SECONDS - _SECONDS_BETWEEN_RENEWALS
        if was_paused or signals.is_stopping():
            self._reports += map(_given_back, cycle.leases)
            return
        for lease in cycle.leases:
            if earlier := self._in_hand.get(lease.name):
                earlier.is_abandoned = True
            self._in_hand[lease.name] = Attempt(self._store, Report(lease), now)
        self._threads.submit(self._in_hand[lease.name] for lease in cycle.leases)


def _seconds_to_gather(finished: Attempt) -> float:
    """Longer for a denser stream. A lone event's lease is full, so it is never taken for one."""
    lease, count = finished.lease, len(finished.report.delivered)
    keeps_up = count == len(lease.messages) < min(lease.batch, _ENOUGH_FOR_A_CYCLE)
    if lease.lane or not keeps_up:
        return 0
    return min(count * _SECONDS_TO_GATHER_FOR_EACH, _LONGEST_GATHERING)


def _given_back(lease: Lease) -> Report:
    """Takes back the attempt that the lease had marked, since no DING started."""
    marked = lease.messages if lease.is_one_ding else lease.messages[:1]
    ids = [message.id for message in marked]
    return Report(lease, undelivered=ids, deferred=True, reason="its worker was stopped or held up")
