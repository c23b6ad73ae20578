"""One look at the whole bus. Its cost grows with the declarations, never with the messages."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from dingbus.errors import Refused
from dingbus.health import hosts, inboxes
from dingbus.health.hosts import Host
from dingbus.health.inboxes import Inbox
from dingbus.model.expectation import Expectation
from dingbus.model.times import from_millis
from dingbus.store.backend import server
from dingbus.store.backend.server import Server
from dingbus.store.backend.steps import Steps, clock, locally, operation
from dingbus.store.expectations import looks
from dingbus.store.expectations.looks import Look
from dingbus.store.sources import sources
from dingbus.store.sources.sources import Status
from dingbus.store.stats import heartbeats, stats
from dingbus.store.subscriptions import routes

if TYPE_CHECKING:
    from dingbus.model.replicas import ReplicatedBus

_LARGEST_NAMED = 3
_AT_REST = ("paused", "stopped", "parked", "finished")


@dataclass(frozen=True)
class Snapshot:
    """Inboxes are in order of their longest wait, and faulty sources come first."""

    at: datetime
    server: Server | None  # None for a Redis user who may not ask.
    hosts: dict[str, Host]
    inboxes: list[Inbox]
    sources: list[Status]
    routes: list[routes.KnownRoute]
    expectations: list[Look]
    replicated: "ReplicatedBus | None"
    largest_inboxes: Sequence[tuple[str, int]] = ()  # With their bytes, once memory is short.

    @property
    def memory(self) -> dict[str, int | None]:
        """Redis's, in bytes. None is unknown, or no limit."""
        used, limit = (self.server.used_memory, self.server.max_memory) if self.server else (0, 0)
        return {"used": used or None, "limit": limit or None}

    @property
    def is_empty(self) -> bool:
        """Nothing is declared, and the built-in postmaster holds nothing."""
        first, *others = self.inboxes
        counts = first.counts
        holds = first.waiting + counts.scheduled + counts.read + counts.archived + counts.gone
        has_backlog = any(any(host.backlog) for host in self.hosts.values())
        return not (others or self.sources or self.expectations or holds or has_backlog)

    def standings(self) -> list[Expectation]:
        """The expectations, overdue ones first."""
        reports = (look.watch.report() for look in self.expectations)
        return sorted(reports, key=lambda each: each.state != "overdue")

    def count(self, role: str) -> int:
        return sum(host.count(role) for host in self.hosts.values())

    def age(self, millis: int) -> float:
        return self.at.timestamp() - millis / 1000


@operation
def take(*, with_own_disk: bool = True) -> Steps[Snapshot]:
    """Without this host's own disk, it is the same from every host."""
    return server.glance(_take(with_own_disk))


def _take(with_own_disk: bool) -> Steps[Snapshot]:
    replicated = yield from server.replicas.steps()
    all_inboxes = yield from inboxes.gather.steps(sweeps=not replicated or replicated.takes_writes)
    statuses = yield from sources.statuses.steps()
    expectations = yield from looks.glance.steps()
    everyone = yield from heartbeats.everyone.steps()
    now = yield from clock()
    known_hosts = hosts.gather(everyone, _dependents(all_inboxes, statuses), now)
    described = None
    if not (yield from locally(lambda store: store.is_fake)):  # That has no server and no home.
        if with_own_disk:
            yield from locally(lambda _: hosts.add_own_backlog(known_hosts))
        with suppress(Refused):
            described = yield from server.describe.steps()
    largest = (yield from _largest(all_inboxes)) if described and described.is_filling else ()
    return Snapshot(
        from_millis(now),
        described,
        known_hosts,
        sorted(all_inboxes, key=lambda inbox: -(inbox.oldest_age or 0)),
        sorted(statuses, key=lambda status: not status.is_faulty),
        list((yield from routes.known.steps()).values()),
        expectations,
        replicated,
        largest_inboxes=largest,
    )


def _largest(all_inboxes: Sequence[Inbox]) -> Steps[list[tuple[str, int]]]:
    names = [inbox.name for inbox in all_inboxes]
    weights = Counter(dict(zip(names, (yield from stats.weights.steps(names)), strict=True)))
    return (+weights).most_common(_LARGEST_NAMED)


def _dependents(all_inboxes: Sequence[Inbox], statuses: Sequence[Status]) -> dict[str, list[str]]:
    dependents = defaultdict(list)
    for inbox in all_inboxes:
        if inbox.needs_worker:
            dependents[inbox.recipient.host].append(inbox.name)
    for status in statuses:
        if status.state not in _AT_REST:
            dependents[status.source.host].append(status.source.name)
    return dependents
