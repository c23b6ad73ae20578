"""Each recipient with what it holds, and whether anybody would hear of more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dingbus.model.message import Trace
from dingbus.model.recipient import Recipient
from dingbus.model.times import from_millis
from dingbus.store.backend.store import Store
from dingbus.store.recipients import recipients
from dingbus.store.stats import stats
from dingbus.store.stats.stats import Counts, Progress

_FAILURES_SAMPLED = 3


@dataclass(frozen=True)
class Inbox:
    """`failures` are the oldest few of those that `counts.failed` counts."""

    recipient: Recipient
    counts: Counts
    oldest_age: float | None
    warning: str  # Why a DING would wait: "paused", "no_worker", "no_listener" or "".
    failures: Sequence[Trace]
    progress: Progress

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
        return recipient.status == "active" and recipient.transport not in (None, "claude")

    @property
    def lacks_worker(self) -> bool:
        return self.warning == "no_worker"

    @property
    def listening(self) -> bool | None:
        """Whether a new message would wake anybody. Of one who pulls, nothing is known."""
        if self.warning or self.recipient.status == "retired":
            return False
        return True if self.recipient.transport else None

    @property
    def listener(self) -> str:
        """`listening` in a word or two."""
        if self.recipient.status != "active":
            return self.recipient.status
        if self.lacks_worker:
            return "no worker"
        return {True: "yes", False: "no", None: "pulls"}[self.listening]

    def to_json(self) -> dict[str, Any]:
        declared = {key: getattr(self.recipient, key) for key in ("status", "host", "transport")}
        return {"name": self.name, **declared, "listening": self.listening, **self.counts.to_json()}


def gather(store: Store, declared: Sequence[Recipient]) -> list[Inbox]:
    names = [recipient.name for recipient in declared]
    all_counts = stats.counts(store, names)
    failing = [name for name, counts in zip(names, all_counts, strict=True) if counts.failed]
    failures = stats.failures(store, failing, _FAILURES_SAMPLED)
    warnings = stats.warnings(store, names)
    now = from_millis(store.now())
    return [
        Inbox(
            recipient,
            counts,
            (now - oldest).total_seconds() if (oldest := counts.oldest_waiting_at) else None,
            warning.decode().partition(" ")[0],
            failures.get(recipient.name, ()),
            progress,
        )
        for recipient, counts, warning, progress in zip(
            declared, all_counts, warnings, stats.progress(store, names), strict=True
        )
    ]


def get(store: Store, name: str) -> Inbox:
    return gather(store, [recipients.get(store, name)])[0]
