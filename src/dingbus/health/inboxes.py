"""Each recipient with what it holds, and whether anybody would hear of more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dingbus.model.message import Trace
from dingbus.model.recipient import Recipient
from dingbus.model.times import from_millis
from dingbus.model.wake_policy import WAITING_TRANSPORTS, Wait, wait_to_json
from dingbus.operations import recipients
from dingbus.store.backend.steps import Steps, clock, operation
from dingbus.store.delivery import rulings
from dingbus.store.gate.replies import word_warning
from dingbus.store.stats import stats
from dingbus.store.stats.stats import Counts, Progress

_FAILURES_SAMPLED = 3


@dataclass(frozen=True)
class Inbox:
    """`failures` are the oldest few of those that `counts.failed` counts."""

    recipient: Recipient
    counts: Counts
    oldest_age: float | None
    warning: bytes  # Why a DING would wait, as the gate says it to a producer, or nothing.
    failures: Sequence[Trace]
    progress: Progress
    wait: Wait | None = None  # What its wake policy makes its next DING wait for.

    @property
    def name(self) -> str:
        return self.recipient.name

    @property
    def waiting(self) -> int:
        return self.counts.unread + self.counts.held

    @property
    def is_stranded(self) -> bool:
        return (self.oldest_age or 0) >= self.recipient.alert_after

    @property
    def needs_worker(self) -> bool:
        # As `takes_dings` in lua/queue.lua.
        recipient = self.recipient
        is_woken_by_one = recipient.transport not in (None, *WAITING_TRANSPORTS)
        return recipient.status == "active" and (is_woken_by_one or recipient.starts_agent)

    @property
    def lacks_worker(self) -> bool:
        return self.warning.startswith(b"no_worker")

    @property
    def why_waiting(self) -> tuple[str, str] | None:
        """Why its mail cannot reach it, if that is so, and the command to run next."""
        recipient, name = self.recipient, self.name
        if recipient.status == "retired":
            cause = f"{name} retired, and {recipient.successor} has no room for its mail yet."
            return cause, f"dingbus ls {recipient.successor} --unread"
        if not self.warning:
            return None
        if recipient.status == "paused":
            command = f"dingbus recipient resume {name}"
        else:
            command = "dingbus up --detach" if self.lacks_worker else f"dingbus ls {name} --unread"
        return word_warning(self.warning, name), command

    @property
    def listening(self) -> bool | None:
        """Whether a new message would wake anybody. Of one who pulls, only a poll is known."""
        if self.warning or self.recipient.status == "retired":
            return False
        return True if self.recipient.transport or self.progress.is_polled else None

    @property
    def listener(self) -> str:
        """`listening` in a word or two."""
        if self.recipient.status != "active":
            return self.recipient.status
        if self.lacks_worker:
            return "no worker"
        return {True: "yes", False: "no", None: "pulls"}[self.listening]

    @property
    def side_by_side(self) -> dict[str, int] | None:
        if self.recipient.concurrency == 1 and not self.recipient.starts_agent:
            return None
        return {
            "concurrency": self.recipient.concurrency,
            "under_way": self.progress.under_way,
            "backing_off": self.progress.backing_off,
        }

    def to_json(self) -> dict[str, Any]:
        declared = {key: getattr(self.recipient, key) for key in ("status", "host", "transport")}
        state = {"listening": self.listening, **self.counts.to_json(), **wait_to_json(self.wait)}
        return {"name": self.name, **declared, **state, "side_by_side": self.side_by_side}


@operation
def gather(name: str | None = None, *, sweeps: bool = True) -> Steps[list[Inbox]]:
    """The one that is named, or all."""
    found = yield from recipients.find.steps(name, with_postmaster=True, sweeps=sweeps)
    names = [recipient.name for recipient in found]
    all_counts = yield from stats.counts.steps(names)
    failing = [name for name, counts in zip(names, all_counts, strict=True) if counts.failed]
    failures = yield from stats.failures.steps(failing, _FAILURES_SAMPLED)
    warnings = yield from stats.warnings.steps(names)
    all_progress = yield from stats.progress.steps(names)
    waits = yield from rulings.waits.steps(names)
    now = from_millis((yield from clock()))
    return [
        Inbox(
            recipient,
            counts,
            (now - oldest).total_seconds() if (oldest := counts.oldest_waiting_at) else None,
            warning,
            failures.get(recipient.name, ()),
            progress,
            wait,
        )
        for recipient, counts, warning, progress, wait in zip(
            found, all_counts, warnings, all_progress, waits, strict=True
        )
    ]
