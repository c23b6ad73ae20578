"""What a wake policy would have made of past messages, for a recipient that is always listening."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from dingbus.model.wake_policy import Demand, WakePolicy


class Arrival(NamedTuple):
    """A message that asks for a DING. Times are milliseconds."""

    at: int
    is_urgent: bool = False
    gone_at: float = math.inf  # When it is withdrawn, superseded or expires.


@dataclass(frozen=True)
class Forecast:
    """Delays are the seconds from a message to its DING, and None if there was no DING."""

    messages: int
    wakes: int
    median_delay: float | None
    longest_delay: float | None

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def forecast(policy: WakePolicy, arrivals: list[Arrival]) -> Forecast:
    from statistics import median  # Slow to import.

    made = list(wakes(policy, arrivals))
    delays = [at - each.at for at, woken_for in made for each in woken_for]
    if not delays:
        return Forecast(len(arrivals), 0, None, None)
    return Forecast(len(arrivals), len(made), median(delays) / 1000, max(delays) / 1000)


def wakes(policy: WakePolicy, arrivals: list[Arrival]) -> Iterator[tuple[int, list[Arrival]]]:
    """The time of each DING, and the messages that it stands for."""
    queue: dict[int, Arrival] = {}
    made: list[int] = []
    first = last = urgent = 0
    limit = policy.max_wakes.wakes if policy.max_wakes else 0
    for now, changes, next_change in _moments(arrivals):
        for index, has_come in changes:
            if has_come:
                first, last = first if queue else now, now
                queue[index] = arrivals[index]
                urgent += arrivals[index].is_urgent
            elif gone := queue.pop(index, None):
                urgent -= gone.is_urgent
        if not queue:
            continue
        demand = Demand(
            first,
            last,
            is_several=len(queue) > 1,
            is_urgent=urgent > 0,
            last_wake=made[-1] if made else None,
            nth_last_wake=made[-limit] if 0 < limit <= len(made) else None,
        )
        wait = policy.wait(demand, now)
        if (at := wait.until if wait else now) < next_change:
            made.append(at)
            yield at, list(queue.values())
            queue, urgent = {}, 0


def _moments(arrivals: list[Arrival]) -> Iterable[tuple[int, list[tuple[int, bool]], float]]:
    """Each time at which messages come or go, which do, and the next such time."""
    changes: dict[int, list[tuple[int, bool]]] = {}
    for index, each in enumerate(arrivals):
        changes.setdefault(each.at, []).append((index, True))
    # After those that come, as a message is stored before it supersedes another.
    for index, each in enumerate(arrivals):
        if each.gone_at < math.inf:
            changes.setdefault(int(max(each.gone_at, each.at)), []).append((index, False))
    times = sorted(changes)
    return zip(times, map(changes.__getitem__, times), [*times[1:], math.inf], strict=False)
