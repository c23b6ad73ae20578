"""Serving one lease: its DINGs, in order, until one does not arrive."""

import random
import time
from dataclasses import dataclass

from dingbus import logs
from dingbus.errors import NotNow, RedisAway
from dingbus.message import Message
from dingbus.store import inbox
from dingbus.store.connection import Store
from dingbus.store.delivery import LONGEST_WAIT_SECONDS, Lease, Report
from dingbus.text import safe_line, shorten
from dingbus.workers import transports
from dingbus.workers.ding import Ding, Failed

# Only a function is quick enough to gain from taking several messages in one lease.
LARGEST_BATCH = 256
# A message's state is as old as its lease, so no later message of a batch starts after this.
BATCH_SECONDS = 0.02

_FIRST_BACK_OFF_SECONDS = 1
_LONGEST_BACK_OFF_SECONDS = 300
_NOT_NOW_SECONDS = 2
# Transports keep their own time-outs. This is for a function, which cannot be interrupted.
_GRACE_SECONDS = 2


@dataclass(slots=True)
class Serving:
    """A lease in the hands of a thread."""

    store: Store
    report: Report
    leased_at: float
    is_abandoned: bool = False

    @property
    def lease(self) -> Lease:
        return self.report.lease

    def is_overdue(self, now: float) -> bool:
        return now > self.leased_at + self.lease.recipient.timeout + _GRACE_SECONDS

    def run(self) -> None:
        if self.lease.recipient.coalesced:
            self._deliver(self.lease.messages)
            return
        for index, message in enumerate(self.lease.messages):
            is_stale = index > 0 and time.monotonic() > self.leased_at + BATCH_SECONDS
            if is_stale or not self._deliver([message]):
                break
        if self.lease.recipient.call and not self.report.undelivered:
            self.report.next_batch = self._next_batch()

    def _next_batch(self) -> int:
        """Doubling from one also soon isolates a message that crashes its worker."""
        lease, done = self.lease, len(self.report.delivered)
        if done < len(lease.messages):
            return max(done, 1)
        return min(2 * done, LARGEST_BATCH) if done == lease.batch else lease.batch

    def abandon(self) -> Report:
        """Count the DING in hand as failed, although its thread has not returned."""
        self.is_abandoned = True
        report = Report(self.lease, list(self.report.delivered))
        rest = self.lease.messages[len(report.delivered) :]
        if rest:
            messages = rest if self.lease.recipient.coalesced else rest[:1]
            self._not_delivered(report, messages, Failed("timed out"))
        return report

    def _deliver(self, messages: list[Message]) -> bool:
        lease, message = self.lease, messages[-1]
        recipient = lease.recipient
        try:
            if message.body is None and not recipient.coalesced:
                message.body = inbox.body(self.store, message.id)
                if message.body is None:  # Purged since it was leased.
                    return False
            if message is not lease.messages[0] and not recipient.coalesced:
                message.attempts += 1
                message.delivery = "attempted"
            ding = Ding(
                self.store, recipient, message, messages[0].attempts, lease.unread, lease.oldest
            )
            transports.load(str(recipient.transport))(ding)
        except BaseException as error:  # A handler's sys.exit() is only its own failure.
            self._not_delivered(self.report, messages, error)
            return False
        self.report.delivered += [each.id for each in messages]
        return True

    def _not_delivered(self, report: Report, messages: list[Message], error: BaseException) -> None:
        attempt = max(messages[0].attempts, 1)
        report.undelivered = [each.id for each in messages]
        report.deferred = isinstance(error, NotNow | RedisAway)
        is_worded = isinstance(error, Failed | NotNow | RedisAway)
        reason = str(error) if is_worded else f"{type(error).__name__}: {error}"
        report.reason = shorten(safe_line(reason), 400)
        report.wait = _NOT_NOW_SECONDS if report.deferred else back_off(attempt)
        if isinstance(error, Failed):
            report.is_final = error.is_final
            if error.retry_after is not None:
                report.wait = min(max(error.retry_after, 0), LONGEST_WAIT_SECONDS)


def back_off(attempt: int) -> float:
    longest = min(_FIRST_BACK_OFF_SECONDS << min(attempt - 1, 20), _LONGEST_BACK_OFF_SECONDS)
    return longest * random.uniform(0.5, 1)


def log(report: Report) -> None:
    name = report.lease.recipient.name
    if delivered := report.delivered:
        several = {"count": len(delivered), "last": delivered[-1]} if len(delivered) > 1 else {}
        logs.info("delivered", recipient=name, message=delivered[0], **several)
    if report.undelivered and not report.deferred:
        logs.warning(
            "DING failed", recipient=name, message=report.undelivered[0], error=report.reason
        )
