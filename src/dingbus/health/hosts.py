"""The hosts of a bus: which roles run on each, and what depends on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dingbus import settings
from dingbus.model.times import format_time, from_millis
from dingbus.spool.backlog import backlog
from dingbus.store.backend.disk import LowDisk
from dingbus.store.stats.heartbeats import Heartbeat

ROLES = ("worker", "scheduler", "ingress")

# A host that nothing depends on is forgotten, so one that was retired leaves no trace to clean up.
_MILLIS_REMEMBERED = 86_400_000


class Backlog(NamedTuple):
    """What waits on a host's disk, as `spool.backlog` counts it."""

    spooled: int = 0
    refused: int = 0
    dropped: int = 0
    errors: Sequence[str] = ()

    @property
    def in_words(self) -> list[str]:
        counts = {"spooled": self.spooled, "refused": self.refused, "in drop folder": self.dropped}
        return [f"{count:,} {what}" for what, count in counts.items() if count]


@dataclass
class Host:
    name: str
    # The recipients and sources that get nowhere without a worker here.
    dependents: list[str] = field(default_factory=list)
    alive: list[Heartbeat] = field(default_factory=list)
    stopped: list[Heartbeat] = field(default_factory=list)
    # This host's backlog as just counted, where others' are as last reported.
    surveyed: Mapping[str, Any] | None = None

    def count(self, role: str) -> int:
        return sum(each.role == role for each in self.alive)

    def last_seen(self, role: str | None = None) -> int | None:
        everyone = (*self.alive, *self.stopped)
        return max((each.seen_at for each in everyone if role in (None, each.role)), default=None)

    def has_lost(self, role: str) -> bool:
        """Whether its last process of that role vanished. One that is stopped says so."""
        return not self.count(role) and any(
            each.role == role and each.alive_until > each.seen_at for each in self.stopped
        )

    @property
    def backlog(self) -> Backlog:
        report = self._report
        return Backlog(*(report[key] for key in Backlog._fields if report))

    @property
    def excess(self) -> int:
        return int(self._report.get("excess", 0))

    @property
    def lost(self) -> Sequence[str]:
        return list(self._report.get("lost", ()))

    @property
    def low_disk(self) -> LowDisk | None:
        return LowDisk(*disk) if (disk := self._report.get("disk")) else None

    @property
    def _report(self) -> Mapping[str, Any]:
        reports = [each for each in (*self.alive, *self.stopped) if "spooled" in each.details]
        newest = max(reports, key=lambda each: each.seen_at, default=None)
        return self.surveyed or (newest.details if newest else {})

    @property
    def lacks_worker(self) -> bool:
        return bool(self.dependents) and not self.count("worker")

    @property
    def state(self) -> str:
        if self.alive:
            return "up"
        return "down" if self.stopped or self.surveyed else "never seen"

    @property
    def version(self) -> str | None:
        """Of its live processes, or else of its last. Several, while an upgrade is half done."""
        last = sorted(self.stopped, key=lambda each: each.seen_at)[-1:]
        return (
            ", ".join(sorted({each.version for each in self.alive or last if each.version})) or None
        )

    @property
    def clock_skew(self) -> float | None:
        """Seconds ahead of Redis. A slow heartbeat also looks behind, so the least one counts."""
        skews = [(each.clock - each.seen_at) / 1000 for each in self.alive]
        return min(skews, key=abs, default=None)

    def to_json(self) -> dict[str, Any]:
        seen = self.last_seen()
        return {
            "name": self.name,
            "state": self.state,
            "version": self.version,
            "roles": {role: self.count(role) for role in ROLES},
            "last_seen_at": seen and format_time(from_millis(seen)),
            **self.backlog._asdict(),
            "errors": list(self.backlog.errors),
        }


def gather(
    heard: Iterable[Heartbeat], dependents: Mapping[str, list[str]], now: int
) -> dict[str, Host]:
    """By name, the hosts that something depends on or that were seen lately."""
    hosts = {name: Host(name, names) for name, names in dependents.items()}
    for each in heard:
        is_needed = each.role == "worker" and each.host in dependents
        if is_needed or now - each.seen_at < _MILLIS_REMEMBERED:
            host = hosts.setdefault(each.host, Host(each.host))
            (host.alive if each.alive_until > now else host.stopped).append(each)
    return dict(sorted(hosts.items()))


def add_own_backlog(hosts: dict[str, Host]) -> None:
    """`emit --spool` leaves envelopes even where no role runs that could report them."""
    here, report = settings.host(), backlog(settings.home())
    if any(report.values()):
        hosts.setdefault(here, Host(here)).surveyed = report
