"""The seeded plan of faults, and how each is brought about."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from chaos.checker import STALL_SECONDS
from chaos.cluster import HOSTS, ROLES, Cluster
from chaos.docker import docker
from chaos.history import Fault

_SHORTEST_SECONDS = 0.3
# In each round every host has this many faults, side by side. Then Redis has its own, alone
# unless they overlap.
_PER_HOST, _FOR_REDIS = 7, 3


class AnyPlanned(Protocol):
    @property
    def seconds(self) -> float: ...

    def inflict(self, cluster: Cluster) -> Fault: ...


class Planned(NamedTuple):
    action: str
    host: str
    roles: tuple[str, ...]
    seconds: float

    def inflict(self, cluster: Cluster) -> Fault:
        """The fault ends when its repair is ordered, so a container's start counts as recovery."""
        containers = {role: cluster.containers[self.host, role] for role in self.roles}
        start = time.time()
        for container in containers.values():
            if self.action == "cut":
                docker("network", "disconnect", cluster.network, container)
            else:
                docker(self.action, container)
        time.sleep(self.seconds)
        end = time.time()
        for role, container in containers.items():
            if self.action == "cut":
                docker("network", "connect", f"--alias={role}", cluster.network, container)
            else:
                docker("start" if self.action == "kill" else "unpause", container)

        if self.host == "redis":
            return Fault(f"{self.action} redis", list(HOSTS), start, end)
        what = "host" if self.action == "cut" else self.roles[0]
        return Fault(f"{self.action} {what}", [self.host], start, end)


Phase = list[Sequence[AnyPlanned]]  # Its lanes run side by side.


def plan(seed: int, count: int, longest: float, *, overlap: bool = False) -> list[Phase]:
    """The last fault is long enough to be a stall, so that every run puts `doctor` to the test."""
    stall = Planned("pause", "b", ("worker",), STALL_SECONDS + 5)
    return [*_rounds(seed, count - 1, longest, overlap), [[stall]]] if count else []


def _rounds(seed: int, count: int, longest: float, overlap: bool) -> list[Phase]:
    chance = random.Random(seed)
    decks = {host: _deal(host, chance, longest) for host in ROLES}
    a_round = [*HOSTS * _PER_HOST, *["redis"] * _FOR_REDIS]
    phases: list[Phase] = []
    while count > 0:
        # A short round keeps its end, so that the smallest run also strikes Redis.
        dealt = [next(decks[host]) for host in a_round[-count:]]
        for hosts in [ROLES] if overlap else [HOSTS, ["redis"]]:
            phases.append([[each for each in dealt if each.host == host] for host in hosts])
        count -= len(dealt)
    return phases


def _deal(host: str, chance: random.Random, longest: float) -> Iterator[Planned]:
    """Every kind of fault once, then again in another order."""
    kinds = [(action, (role,)) for action in ("kill", "pause") for role in ROLES[host]]
    kinds.append(("cut", ROLES[host]))
    while True:
        for action, roles in chance.sample(kinds, len(kinds)):
            yield Planned(action, host, roles, length_of_a_fault(chance, longest))


def length_of_a_fault(chance: random.Random, longest: float) -> float:
    return math.exp(chance.uniform(math.log(_SHORTEST_SECONDS), math.log(longest)))
