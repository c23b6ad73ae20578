"""One attempt at a lease: its DINGs, in order, until one does not arrive."""

import math
import random
import time
from dataclasses import dataclass
from itertools import takewhile

from dingbus import logs
from dingbus.errors import NotNow
from dingbus.model.limits import FIRST_BACK_OFF_SECONDS, LONGEST_BACK_OFF_SECONDS
from dingbus.model.message import Message
from dingbus.store.backend.store import Store
from dingbus.store.delivery.delivery import LONGEST_WAIT_SECONDS, Lease, Report
from dingbus.store.inbox import inbox
from dingbus.workers import transports
from dingbus.workers.ding import Ding, Failed, worded
from dingbus.workers.transports import call

# Only a function is quick enough to gain from taking several messages in one lease.
LARGEST_BATCH = 256
# A message's state is as old as its lease, so no later message of a batch starts after this.
BATCH_SECONDS = 0.02
# One script stores a batch's results.
_BATCH_OUTPUT_BYTES = 2**20

_NOT_NOW_SECONDS = 2
# Transports keep their own time-outs. This is for one that overruns it all the same.
_GRACE_SECONDS = 2


@dataclass(slots=True)
class Attempt:
    """A lease in the hands of a thread."""

    store: Store
    report: Report
    leased_at: float
    is_abandoned: bool = False
    _overdue_at: float = math.inf

    @property
    def lease(self) -> Lease:
        return self.report.lease

    def is_overdue(self, now: float) -> bool:
        return now > self._overdue_at

    def run(self) -> None:
        recipient = self.lease.recipient
        try:
            if recipient.call and not recipient.coalesced:
                self._call_each()
            else:
                self._ding()
        except Exception as error:
            self.note_failure(error)

    def note_called(self, messages: list[Message], outputs: list[bytes]) -> None:
        """There is an output for each of the first messages, whose calls have returned."""
        ids = [each.id for each in messages[: len(outputs)]]
        self.report.delivered += ids
        if any(outputs):
            self.report.outputs |= dict(zip(ids, outputs, strict=True))
        self.report.next_batch = self._next_batch()

    def note_failure(self, error: Exception) -> None:
        self.report.next_batch = 1
        self._not_delivered(self.report, error)

    def _ding(self) -> None:
        lease, messages = self.lease, self._next_ding(self.report)
        needs_bodies = lease.is_turn or not lease.recipient.coalesced
        if needs_bodies and not all(map(self._fetch_body, messages)):
            return
        attempt = messages[0].attempts
        ding = Ding(self.store, lease.recipient, messages[-1], attempt, lease.unread, lease.oldest)
        ding.messages, ding.is_abandoned = messages, lambda: self.is_abandoned
        with ding.encoded_ahead():
            if not lease.recipient.call:  # Its process is killed on time, which frees this thread.
                self._overdue_at = time.monotonic() + lease.recipient.timeout + _GRACE_SECONDS
            if self.is_abandoned:  # The lease was lost while this was made ready.
                return
            output = transports.load("turn" if lease.is_turn else str(lease.recipient.transport))(
                ding
            )
        if output:
            self.report.outputs |= {each.id: output for each in messages}
        self.report.delivered += [each.id for each in messages]

    def _call_each(self) -> None:
        waiting, start_by = self.lease.messages, self.leased_at + BATCH_SECONDS
        for message in waiting[1:]:  # The lease marked only its first.
            message.attempts += 1
            message.delivery = "attempted"
        while waiting and self._fetch_body(waiting[0]):
            # Large bodies are fetched one at a time, each when its turn has come.
            batch = [waiting[0], *takewhile(lambda each: each.body is not None, waiting[1:])]
            outputs, error = call.deliver_batch(self.store, self.lease.recipient, batch, start_by)
            self.note_called(batch, outputs)
            if error:
                raise error
            waiting = waiting[len(outputs) :]
            is_heavy = sum(map(len, self.report.outputs.values())) > _BATCH_OUTPUT_BYTES
            if is_heavy or time.monotonic() > start_by:
                break

    def _fetch_body(self, message: Message) -> bool:
        """False if it was purged since it was leased."""
        if message.body is None:
            message.body = inbox.body(self.store, message.id)
        return message.body is not None

    def _next_ding(self, report: Report) -> list[Message]:
        """The messages that the DING after those in `report` stands for."""
        rest = self.lease.messages[len(report.delivered) :]
        return rest if self.lease.is_one_ding else rest[:1]

    def _next_batch(self) -> int:
        """It doubles from one while whole batches are done in time."""
        lease, done = self.lease, len(self.report.delivered)
        if done < len(lease.messages):
            return max(done, 1)
        return min(2 * done, LARGEST_BATCH) if done == lease.batch else lease.batch

    def abandon(self) -> Report:
        """Count the DING in hand as failed, although its thread has not returned."""
        self.is_abandoned = True
        report = Report(self.lease, list(self.report.delivered), outputs=dict(self.report.outputs))
        self._not_delivered(report, Failed("timed out"))
        return report

    def _not_delivered(self, report: Report, cause: Exception) -> None:
        if not (messages := self._next_ding(report)):
            return
        error, attempt = worded(cause), max(messages[0].attempts, 1)
        report.undelivered = [each.id for each in messages]
        report.deferred = isinstance(error, NotNow)
        report.reason = str(error)
        report.wait = _NOT_NOW_SECONDS if report.deferred else back_off(attempt)
        if isinstance(error, Failed):
            report.is_final = error.is_final
            if error.retry_after is not None:
                report.wait = min(max(error.retry_after, 0), LONGEST_WAIT_SECONDS)


def back_off(attempt: int) -> float:
    longest = min(FIRST_BACK_OFF_SECONDS << min(attempt - 1, 20), LONGEST_BACK_OFF_SECONDS)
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
