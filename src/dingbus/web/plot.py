"""The last day's traffic, as rows of bars on one scale."""

from dataclasses import dataclass
from datetime import datetime

from dingbus.model.times import from_millis, to_millis
from dingbus.store.stats.stats import MILLIS_IN_HOUR, Traffic

_HOURS = 24


@dataclass(frozen=True)
class Plot:
    hours: list[datetime]  # The start of each; the last is still under way.
    rows: dict[str, list[int]]

    @property
    def peak(self) -> int:
        return max(map(max, self.rows.values()))


def last_day(traffic: Traffic, now: datetime) -> Plot:
    current = to_millis(now) // MILLIS_IN_HOUR
    hours = range(current - _HOURS + 1, current + 1)
    return Plot(
        [from_millis(hour * MILLIS_IN_HOUR) for hour in hours],
        {
            what: [traffic.hourly[what, hour] for hour in hours]
            for what in ("accepted", "deduplicated", "delivered")
        },
    )
