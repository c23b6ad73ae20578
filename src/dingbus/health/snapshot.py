"""One look at the whole bus. Its cost grows with the declarations, never with the messages."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dingbus.health import hosts
from dingbus.health.hosts import Host
from dingbus.message import Trace
from dingbus.names import POSTMASTER
from dingbus.recipient import Recipient
from dingbus.store import figures, presence, recipients, upkeep
from dingbus.store.connection import Store
from dingbus.store.recipients import Tally
from dingbus.times import format_time, from_millis

_FAILURES_SAMPLED = 3


@dataclass(frozen=True)
class Inbox:
    """A recipient and what it holds. `failures` are the oldest few of `tally.failed`."""

    recipient: Recipient
    tally: Tally
    oldest_age: float | None
    listening: bool
    failures: Sequence[Trace]

    @property
    def name(self) -> str:
        return self.recipient.name

    @property
    def is_stranded(self) -> bool:
        return (self.oldest_age or 0) >= self.recipient.alert_after

    @property
    def listener(self) -> str:
        """Whether a new message would wake anyone, in a word or two."""
        if self.recipient.status != "active":
            return self.recipient.status
        if self.listening:
            return "yes"
        return "no worker" if _needs_worker(self.recipient) else "no"

    def to_json(self) -> dict[str, Any]:
        declared = {key: getattr(self.recipient, key) for key in ("status", "host", "transport")}
        return {"name": self.name, **declared, "listening": self.listening, **self.tally.to_json()}


@dataclass(frozen=True)
class Snapshot:
    at: datetime
    hosts: dict[str, Host]
    inboxes: list[Inbox]

    def count(self, role: str) -> int:
        return sum(host.count(role) for host in self.hosts.values())

    def age(self, millis: int) -> float:
        return self.at.timestamp() - millis / 1000

    def by_urgency(self) -> list[Inbox]:
        """The longest wait first; empty inboxes last, by name."""
        return sorted(self.inboxes, key=lambda each: -(each.oldest_age or 0))

    def to_json(self) -> dict[str, Any]:
        return {
            "at": format_time(self.at),
            "hosts": [host.to_json() for host in self.hosts.values()],
            "recipients": [inbox.to_json() for inbox in self.inboxes],
        }


def take(store: Store) -> Snapshot:
    upkeep.settle(store)
    declared = recipients.declared(store)
    if not any(each.key == POSTMASTER for each in declared):
        declared.append(recipients.get(store, POSTMASTER))
    return _snapshot(store, declared)


def _snapshot(store: Store, declared: Sequence[Recipient]) -> Snapshot:
    counted = list(zip(declared, recipients.tallies(store, declared), strict=True))
    failing = [recipient.name for recipient, tally in counted if tally.failed]
    failures = figures.failures(store, failing, _FAILURES_SAMPLED)
    dependents = defaultdict(list)
    for recipient in filter(_needs_worker, declared):
        dependents[recipient.host].append(recipient.name)
    now = store.now()
    at, known_hosts = from_millis(now), hosts.gather(presence.everyone(store), dependents, now)
    inboxes = []
    for recipient, tally in counted:
        oldest = tally.oldest_waiting_at
        age = (at - oldest).total_seconds() if oldest else None
        listening = _needs_worker(recipient) and not known_hosts[recipient.host].lacks_worker
        inboxes.append(Inbox(recipient, tally, age, listening, failures.get(recipient.name, ())))
    return Snapshot(at, known_hosts, inboxes)


def _needs_worker(recipient: Recipient) -> bool:
    # As `takes_dings` in lua/lib/line.lua.
    return recipient.status == "active" and recipient.transport not in (None, "claude")
