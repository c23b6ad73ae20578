"""The hosts of a bus: which roles run on each, and what depends on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dingbus.store.presence import Presence
from dingbus.times import format_time, from_millis

ROLES = ("worker", "scheduler", "ingress")

# A host that nothing depends on is forgotten, so one that was retired leaves no trace to clean up.
_MILLIS_REMEMBERED = 86_400_000


@dataclass
class Host:
    name: str
    # The recipients and sources that get nowhere without a worker here.
    dependents: list[str] = field(default_factory=list)
    alive: list[Presence] = field(default_factory=list)
    stopped: list[Presence] = field(default_factory=list)

    def count(self, role: str) -> int:
        return sum(each.role == role for each in self.alive)

    def last_seen(self, role: str | None = None) -> int | None:
        everyone = (*self.alive, *self.stopped)
        return max((each.seen_at for each in everyone if role in (None, each.role)), default=None)

    @property
    def lacks_worker(self) -> bool:
        return bool(self.dependents) and not self.count("worker")

    @property
    def state(self) -> str:
        if self.alive:
            return "up"
        return "down" if self.stopped else "never seen"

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
            "roles": {role: self.count(role) for role in ROLES},
            "last_seen_at": seen and format_time(from_millis(seen)),
        }


def gather(
    presences: Iterable[Presence], dependents: Mapping[str, list[str]], now: int
) -> dict[str, Host]:
    """By name, the hosts that something depends on or that were seen lately."""
    hosts = {name: Host(name, names) for name, names in dependents.items()}
    for each in presences:
        if each.host in dependents or now - each.seen_at < _MILLIS_REMEMBERED:
            host = hosts.setdefault(each.host, Host(each.host))
            (host.alive if each.alive_until > now else host.stopped).append(each)
    return dict(sorted(hosts.items()))
