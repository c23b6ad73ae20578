"""One look at the whole bus. Its cost grows with the declarations, never with the messages."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dingbus.errors import Refused
from dingbus.health import hosts, inboxes
from dingbus.health.hosts import Host
from dingbus.health.inboxes import Inbox
from dingbus.model.names import POSTMASTER
from dingbus.model.times import format_time, from_millis
from dingbus.store.backend import server
from dingbus.store.backend.server import Server
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import recipients
from dingbus.store.sources import sources
from dingbus.store.sources.sources import Status
from dingbus.store.stats import heartbeats

_AT_REST = ("paused", "stopped", "parked")


@dataclass(frozen=True)
class Snapshot:
    """Inboxes are in order of their longest wait, and faulty sources come first."""

    at: datetime
    server: Server | None  # None for a Redis user who may not ask.
    hosts: dict[str, Host]
    inboxes: list[Inbox]
    sources: list[Status]

    @property
    def is_empty(self) -> bool:
        """Nothing is declared, and the built-in postmaster holds nothing."""
        first, *others = self.inboxes
        counts = first.counts
        holds = first.waiting + counts.read + counts.archived + counts.gone
        has_backlog = any(any(host.backlog) for host in self.hosts.values())
        return not (others or self.sources or holds or has_backlog)

    def count(self, role: str) -> int:
        return sum(host.count(role) for host in self.hosts.values())

    def age(self, millis: int) -> float:
        return self.at.timestamp() - millis / 1000

    def to_json(self) -> dict[str, Any]:
        shown = ("name", "host", "state", "detail", "last_slot", "next_slot", "last_outcome")
        documents = (status.to_json() for status in self.sources)
        return {
            "at": format_time(self.at),
            "hosts": [host.to_json() for host in self.hosts.values()],
            "recipients": [inbox.to_json() for inbox in self.inboxes],
            "sources": [{key: document[key] for key in shown} for document in documents],
        }


def take(store: Store, *, with_own_disk: bool = True) -> Snapshot:
    """Without this host's own disk, it is the same from every host."""
    sweep.step(store)
    declared = recipients.declared(store)
    if not any(each.key == POSTMASTER for each in declared):
        declared.append(recipients.get(store, POSTMASTER))
    all_inboxes, statuses = inboxes.gather(store, declared), sources.statuses(store)
    everyone, now = heartbeats.everyone(store), store.now()
    known_hosts = hosts.gather(everyone, _dependents(all_inboxes, statuses), now)
    if with_own_disk:
        hosts.add_own_backlog(known_hosts)
    return Snapshot(
        from_millis(now),
        _server_if_permitted(store),
        known_hosts,
        sorted(all_inboxes, key=lambda inbox: -(inbox.oldest_age or 0)),
        sorted(statuses, key=lambda status: not status.is_faulty),
    )


def _server_if_permitted(store: Store) -> Server | None:
    try:
        return server.describe(store)
    except Refused:
        return None


def _dependents(all_inboxes: Sequence[Inbox], statuses: Sequence[Status]) -> dict[str, list[str]]:
    dependents = defaultdict(list)
    for inbox in all_inboxes:
        if inbox.needs_worker:
            dependents[inbox.recipient.host].append(inbox.name)
    for status in statuses:
        if status.state not in _AT_REST:
            dependents[status.source.host].append(status.source.name)
    return dependents
