"""The faults of a replicated bus. They come one at a time, each when the last has been mended."""

import random
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import pairwise
from typing import NamedTuple

from chaos.cluster import HOSTS, Cluster
from chaos.docker import docker
from chaos.faults import Phase, length_of_a_fault
from chaos.history import Fault, History, Stalled
from chaos.machines import Machine, Machines, Node
from harness import until

_SECONDS_TO_GIVE_UP = 120
_FAILOVERS_FOR_EACH_OTHER_FAULT = 3

Harm = AbstractContextManager[object]


class Scene(NamedTuple):
    machines: Machines
    primary: Machine
    replica: Machine
    other: Machine  # Never struck, so its sentinel can be asked.


@contextmanager
def _killed(*nodes: Node) -> Iterator[None]:
    docker("kill", *(each.container for each in nodes))
    yield
    docker("start", *(each.container for each in nodes))


@contextmanager
def _paused(node: Node) -> Iterator[None]:
    docker("pause", node.container)
    yield
    docker("unpause", node.container)


@contextmanager
def _disconnected(scene: Scene, node: Node) -> Iterator[None]:
    scene.machines.disconnect(node)
    yield
    scene.machines.connect(node)


@contextmanager
def _unlinked(scene: Scene, node: Node, *others: Node) -> Iterator[None]:
    scene.machines.set_links(node, others, are_cut=True)
    yield
    scene.machines.set_links(node, others, are_cut=False)


@contextmanager
def _split(scene: Scene) -> Iterator[None]:
    """The primary and its sentinel go on, and every client still reaches them."""
    with ExitStack() as stack:
        for node in scene.primary:
            stack.enter_context(_unlinked(scene, node, *scene.replica, *scene.other))
        yield


@contextmanager
def _wiped(scene: Scene, node: Node) -> Iterator[None]:
    with _killed(node):
        scene.machines.wipe(node)
    yield


@contextmanager
def _planned(scene: Scene) -> Iterator[None]:
    until(lambda: scene.machines.ask_for_failover(scene.replica), pause=0.2)
    yield


@contextmanager
def _planned_while_behind(scene: Scene) -> Iterator[None]:
    with _unlinked(scene, scene.primary.server, scene.replica.server):
        time.sleep(2)  # One replica alone confirms what is written now.
        with _planned(scene):
            yield


# Each of these lasts until the sentinels have named another primary, and then its own length.
FAILOVERS: dict[str, Callable[[Scene], Harm]] = {
    "planned failover": _planned,
    "kill primary": lambda scene: _killed(scene.primary.server),
    "pause primary": lambda scene: _paused(scene.primary.server),
    "cut primary": lambda scene: _disconnected(scene, scene.primary.server),
    "wipe primary": lambda scene: _wiped(scene, scene.primary.server),
    "kill machine": lambda scene: _killed(*scene.primary),
    "split machine": _split,
    "planned with lag": _planned_while_behind,
}
OTHERS: dict[str, Callable[[Scene], Harm]] = {
    "kill replica": lambda scene: _killed(scene.replica.server),
    "pause replica": lambda scene: _paused(scene.replica.server),
    "cut replica": lambda scene: _unlinked(scene, scene.primary.server, scene.replica.server),
    "wipe replica": lambda scene: _wiped(scene, scene.replica.server),
    "kill sentinel": lambda scene: _killed(scene.replica.sentinel),
    "pause sentinel": lambda scene: _paused(scene.replica.sentinel),
    "cut sentinel": lambda scene: _disconnected(scene, scene.replica.sentinel),
}


class Planned(NamedTuple):
    name: str
    seconds: float
    which_replica: int

    def inflict(self, cluster: Cluster) -> Fault:
        assert cluster.machines
        try:
            return self._inflict(cluster.machines)
        except AssertionError as error:
            raise Stalled(f"{self.name}: {error}") from None

    def _inflict(self, machines: Machines) -> Fault:
        until(machines.are_whole, _SECONDS_TO_GIVE_UP, 0.2)
        if self.name.endswith(("machine", "sentinel")):  # Else two of the three would be out.
            until(lambda: not machines.is_a_sentinel_dazed(), _SECONDS_TO_GIVE_UP, 0.2)
        primary = machines.primary(machines.all[0])
        replicas = [each for each in machines.all if each != primary]
        scene = Scene(machines, primary, replicas.pop(self.which_replica), *replicas)
        start = time.time()
        with (FAILOVERS | OTHERS)[self.name](scene):
            if self.name in FAILOVERS:
                until(lambda: machines.primary(scene.other) != primary, _SECONDS_TO_GIVE_UP, 0.1)
            time.sleep(self.seconds)
            end = time.time()
        return Fault(self.name, list(HOSTS), start, end)


def plan(seed: int, count: int, longest: float) -> list[Phase]:
    """It begins with a planned failover, which is the surest to lose events without the rule."""
    chance = random.Random(seed)

    def deal(names: list[str]) -> Iterator[Planned]:
        while True:
            for name in names:
                yield Planned(name, length_of_a_fault(chance, longest), chance.randrange(2))
            names = chance.sample(names, len(names))

    failovers, others, lane = deal(list(FAILOVERS)), deal(list(OTHERS)), []
    for number in range(1, count + 1):
        lane.append(next(failovers))
        if number % _FAILOVERS_FOR_EACH_OTHER_FAULT == 0:
            lane.append(next(others))
    return [[lane]]


def silences(history: History) -> list[tuple[float, Fault]]:
    """The longest that a program waited for a receipt, from each of these faults to the next."""
    faults = [each for each in history.faults if each.name in FAILOVERS | OTHERS]
    starts, longest = [each.start for each in faults], [0.0] * len(faults)
    for host in HOSTS if faults else ():
        own = (e for e in history.events if (e.recipient, e.source) == (host, "program"))
        for before, after in pairwise(each.answered_at or 0 for each in own):
            if index := bisect_right(starts, after):
                longest[index - 1] = max(longest[index - 1], after - before)
    return list(zip(longest, faults, strict=True))
