"""When the slots of a source or an expectation fall. An instant is Unix milliseconds."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cache
from itertools import takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from dingbus.model.names import nearest
from dingbus.model.times import from_millis, parse_duration, to_millis

DAY = 86_400_000

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_TAKES = {
    "minute": "0 to 59, as in 5, 0,30, 10-20 or */15",
    "hour": "0 to 23, as in 6, 6,18, 9-17 or */2",
    "day-of-month": "1 to 31 or L for the last, as in 1, 1,15 or 1-7",
    "month": "1 to 12 or jan to dec, as in 6, jan,jul or */3",
    "day-of-week": "0 to 7 or sun to sat, as in 1, mon,thu or mon-fri",
}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Schedule(ABC):
    """Every range here leaves out its start and includes its end."""

    zone: ZoneInfo

    @abstractmethod
    def after(self, start: int) -> Iterator[int]:
        """The slots later than `start`, in order."""

    @abstractmethod
    def count(self, start: int, end: int) -> int:
        """How many slots the range holds, without visiting each."""

    def next(self, start: int) -> int:
        return next(self.after(start))

    def between(self, start: int, end: int) -> Iterator[int]:
        return takewhile(lambda slot: slot <= end, self.after(start))

    def newest(self, start: int, end: int, most: int) -> list[int]:
        """The last `most` slots of the range. It looks back no further than it must."""
        span = 1000
        while True:
            found = deque(self.between(max(start, end - span), end), maxlen=most)
            if len(found) == most or end - span <= start:
                return list(found)
            span *= 2

    def local(self, instant: int) -> datetime:
        return from_millis(instant).astimezone(self.zone)


@dataclass(frozen=True)
class Interval(Schedule):
    """Counted from the Unix epoch, so that all hosts agree."""

    period: int

    def after(self, start: int) -> Iterator[int]:
        slot = start - start % self.period
        while True:
            slot += self.period
            yield slot

    def count(self, start: int, end: int) -> int:
        return max(0, end // self.period - start // self.period)


@dataclass(frozen=True)
class Cron(Schedule):
    expression: str

    def after(self, start: int) -> Iterator[int]:
        for moment in self._simulation(self.local(start)):
            # Started in the second pass of a repeated hour, cronsim gives a time that is past.
            if (slot := to_millis(moment)) > start:
                start = slot
                yield slot

    def count(self, start: int, end: int) -> int:
        fields = self._simulation(_ANY_TIME)
        total = 0
        while (slot := self.next(start)) <= end:
            day = self.local(slot).date()
            eve, dawn, dusk = (
                to_millis(datetime.combine(day + timedelta(days), time(), self.zone)) - 1
                for days in (-1, 0, 1)
            )
            # A clock change can add or remove slots, or push one into the next day.
            if start <= dawn and dusk <= end and dawn - eve == dusk - dawn == DAY:
                total += len(fields.hours) * len(fields.minutes)
            else:
                total += sum(1 for _ in self.between(start, min(max(dusk, slot), end)))
            start = max(dusk, slot)
        return total

    def _simulation(self, start: datetime) -> CronSim:
        return CronSim(_NICKNAMES.get(self.expression, self.expression), start)


def schedule_of(cron: str | None, every: float | None, zone: str) -> Schedule:
    if cron:
        return Cron(ZoneInfo(zone), cron)
    assert every, "a long-running source has no schedule"
    return Interval(ZoneInfo(zone), round(every * 1000))


def check_period(value: object) -> float:
    seconds = parse_duration(value)
    if seconds < 1 or not seconds.is_integer():
        raise ValueError("must be a whole number of seconds, 1s or longer")
    return seconds


def check_cron(expression: str) -> str:
    """The expression in its plain spelling. Raises ValueError, as pydantic expects."""
    plain = " ".join(expression.lower().split()).replace(", ", ",")
    if plain in _NICKNAMES:
        return plain
    if len(plain.split()) != 5:
        raise ValueError(
            f"{expression!r} is not a cron expression: write five fields (minute, hour, day, "
            f"month, weekday) as in '0 6 * * *', or one of {', '.join(_NICKNAMES)}"
        )
    minute, hour, day, month, weekday = plain.split()
    minute, hour = _plain_field(minute, range(60)), _plain_field(hour, range(24))
    month = _plain_field(month, range(1, 13), _MONTHS.split())
    weekday = _plain_field(weekday, range(7), _WEEKDAYS.split())
    plain = f"{minute} {hour} {day} {month} {weekday}"
    try:
        # Apart, because cronsim reports 30 February as it does a 32nd day.
        CronSim(f"{minute} {hour} {day} * {weekday}", _ANY_TIME)
        CronSim(f"* * * {month} *", _ANY_TIME)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise ValueError(
            f"{expression!r} has a bad {field} field; it takes {_TAKES[field]}"
        ) from None
    for text, size, unit in ((minute, 60, "m"), (hour, 24, "h")):
        # Cron would run `*/90` every 60 minutes, without a word.
        if (step := max(map(int, re.findall(r"/(\d+)", text)), default=0)) > size:
            raise ValueError(
                f"{expression!r} has a step of {step} in a field that starts over after {size}; "
                f"for that interval use every, with {step}{unit}"
            )
    try:
        next(CronSim(plain, _ANY_TIME))
    except (CronSimError, StopIteration):
        raise ValueError(f"{expression!r} never fires: no date has that day and month") from None
    return plain


def _plain_field(field: str, values: range, names: Sequence[str] = ()) -> str:
    """As cronsim takes it: names in three letters, and a range that wraps round as a list."""
    for word in re.findall(r"[a-z]{4,}", field):
        if any(name.startswith(word) for name in names):
            field = field.replace(word, word[:3], 1)
    numbers, short = [str(value) for value in values], [name[:3] for name in names]
    place = {word: index for words in (numbers, short) for index, word in enumerate(words)}
    if len(values) == 7:
        place["7"] = 7  # Sunday again.

    def unwrapped(term: str) -> str:
        if not (span := re.fullmatch(r"0?(\w+)-0?(\w+)(?:/([1-9]\d?))?", term)):
            return term
        first, last = place.get(span[1], 0), place.get(span[2], len(values))
        if first <= last:
            return term
        words = short if span[1] in short else numbers
        return ",".join((words[first:] + words[: last + 1])[:: int(span[3] or 1)])

    return ",".join(map(unwrapped, field.split(",")))


def check_zone(name: str) -> str:
    """The zone's name as the time zone database spells it."""
    known = _zones()
    if found := known.get(name.strip().lower()):
        return found
    if re.search(r"[+-]\s*\d", name):  # The nearest, Etc/GMT+2, is two hours behind UTC.
        raise ValueError(f"{name!r} is not a time zone but an offset; name a place, as Asia/Tokyo")
    near = [zone for key, zone in known.items() if key.endswith(f"/{name.lower()}")]
    near += nearest(name[:100], known.values(), 1)
    fix = f"did you mean {near[0]}?" if near else "write it like Europe/Berlin or UTC"
    raise ValueError(f"{name!r} is not a time zone; {fix}")


@cache
def _zones() -> dict[str, str]:
    # "localtime" would mean something else on each host.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}
