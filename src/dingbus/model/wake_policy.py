"""When a DING may go: the one rule behind workers, hooks, `trace`, `status` and `wakes`.

An instant is milliseconds since the Unix epoch, and is always passed in.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

from dingbus.model.limits import GATHER_MILLIS
from dingbus.model.times import format_duration, format_time, from_millis, parse_positive_duration

OPTIONS = ("debounce", "max_delay", "max_wakes", "quiet", "tz")
AGENT_TRANSPORTS = ("tmux", "codex", "claude", "pi", "acp")
# These are woken by a hook of their own that waits, and need no worker.
WAITING_TRANSPORTS = ("claude", "pi")
MOST_WAKES = 10_000

Reason = Literal["burst", "debounce", "max_delay", "max_wakes", "quiet"]

_MINUTE, _DAY = 60_000, 86_400_000
_DEBOUNCES_IN_MAX_DELAY = 10
# Each wake costs an agent a turn, so with no debounce it still sits out a burst.
_BURST_GAP, _LONGEST_BURST, _AFTERGLOW = 1_000, 10_000, 5_000
REASONS = {
    "burst": "the rest of a burst",
    "debounce": "a pause in its messages (debounce)",
    "max_delay": "the end of the longest debounce (max-delay)",
    "max_wakes": "room under its limit of wakes (max-wakes)",
    "quiet": "the end of quiet hours",
}


class Wait(NamedTuple):
    """What a DING waits for. More mail can put `until` off, or end the wait."""

    reason: Reason
    until: int

    @property
    def in_words(self) -> str:
        return REASONS[self.reason]


def wait_to_json(wait: Wait | None) -> dict[str, Any]:
    return {
        "waits_for": wait and wait.reason,
        "waits_until": wait and format_time(from_millis(wait.until)),
    }


class Demand(NamedTuple):
    """All that the rule knows of the messages that await a DING, and of earlier DINGs."""

    first: int  # When the first of them came, even if it has been superseded since.
    last: int
    is_several: bool = False
    is_urgent: bool = False  # One of them has high priority.
    is_settled: bool = False  # Their debounce has ended once, and does not begin again.
    last_wake: int | None = None
    nth_last_wake: int | None = None  # For a limit of N wakes.


class Rate(NamedTuple):
    wakes: int
    seconds: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        if not (found := re.fullmatch(r"\s*([0-9]{1,20})\s*/\s*(\S.*)", text)):
            raise ValueError(f"{text!r} is not a count and a duration: write it like 6/1h")
        if not 1 <= int(found[1]) <= MOST_WAKES:
            raise ValueError(f"{text!r} is out of range: allow from 1 to {MOST_WAKES} wakes")
        span = "1" + found[2] if found[2][0].isalpha() else found[2]  # As in 6/h.
        return cls(int(found[1]), parse_positive_duration(span))

    def __str__(self) -> str:
        return f"{self.wakes}/{format_duration(self.seconds)}"


class QuietHours(NamedTuple):
    """From `start` up to `end`, in minutes after midnight on the clocks of a zone."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        time = r"\s*([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])\s*"
        if not (found := re.fullmatch(f"{time}[-\u2013]{time}", text)):
            raise ValueError(f"{text!r} is not a range of hours: write it like 22:00-07:00")
        start, end = ((int(found[at]) % 24) * 60 + int(found[at + 1]) for at in (1, 3))
        if start == end:
            raise ValueError(f"{text!r} would never end: to stop all DINGs, pause the recipient")
        return cls(start, end)

    def __str__(self) -> str:
        return "-".join(f"{minutes // 60:02}:{minutes % 60:02}" for minutes in self)

    def first_free(self, instant: int, zone_name: str) -> int:
        """The first instant from `instant` on that is not quiet."""
        from zoneinfo import ZoneInfo  # Slow to import, and hooks come here.

        zone = ZoneInfo(zone_name)

        def offset(at: int) -> int:
            ahead_of_utc = from_millis(at).astimezone(zone).utcoffset() or timedelta()
            return round(ahead_of_utc.total_seconds() * 1000)

        length = (self.end - self.start) * _MINUTE % _DAY
        while (passed := (instant + offset(instant) - self.start * _MINUTE) % _DAY) < length:
            # On to the end, or to a change of the clocks before it.
            rest = range(instant, instant + length - passed)
            instant += bisect_left(rest, True, key=lambda at: offset(at) != offset(rest.start))
        return instant


@dataclass(frozen=True)
class WakePolicy:
    """Spans are milliseconds."""

    debounce: int = 0
    max_delay: int = 0
    max_wakes: Rate | None = None
    quiet: QuietHours | None = None
    tz: str = "UTC"
    coalesced: bool = True
    is_agent: bool = False

    @classmethod
    def of(cls, declaration: Mapping[str, Any]) -> Self:
        """From a recipient's declaration as it is stored."""
        debounce, max_delay, max_wakes, quiet, tz = map(declaration.get, OPTIONS)
        return cls(
            round((debounce or 0) * 1000),
            round((max_delay or (debounce or 0) * _DEBOUNCES_IN_MAX_DELAY) * 1000),
            Rate.parse(max_wakes) if max_wakes else None,
            QuietHours.parse(quiet) if quiet else None,
            tz or "UTC",
            any(map(declaration.get, ("coalesced", *WAITING_TRANSPORTS))),
            declaration.get("transport") in AGENT_TRANSPORTS,
        )

    def wait(self, demand: Demand, now: int) -> Wait | None:
        """None if the DING may go now. Otherwise it may at `until`, if nothing more happens."""
        if demand.is_urgent and (self.debounce or self.max_wakes or self.quiet):
            return None
        wait = self._gathering(demand, now)
        if self.max_wakes and demand.nth_last_wake is not None:
            room_at = demand.nth_last_wake + round(self.max_wakes.seconds * 1000)
            if room_at > wait.until:
                wait = Wait("max_wakes", room_at)
        if self.quiet:
            earliest = max(wait.until, now)
            if (free_at := self.quiet.first_free(earliest, self.tz)) > earliest:
                wait = Wait("quiet", free_at)
        return wait if wait.until > now else None

    def time_waited(self, demand: Demand, start: int, end: int) -> int:
        """How much of a span in which no DING was made it had to wait."""
        waited = 0
        while start < end:
            if wait := self.wait(demand, start):
                waited += min(wait.until, end) - start
                start = wait.until
            elif self.quiet and not demand.is_urgent:
                waking_hours = QuietHours(self.quiet.end, self.quiet.start)
                start = waking_hours.first_free(start, self.tz)
            else:
                break
        return waited

    def _gathering(self, demand: Demand, now: int) -> Wait:
        # A message from the future came before the clock was set back.
        if demand.is_settled or demand.last > now or not (self.debounce or self.coalesced):
            return Wait("burst", now)
        if self.debounce:
            pause = Wait("debounce", demand.last + self.debounce)
            longest = Wait("max_delay", demand.first + self.max_delay)
            return pause if pause.until <= longest.until else longest
        if not self.is_agent:
            return Wait("burst", demand.first + GATHER_MILLIS)
        follows_a_wake = demand.last_wake is not None and (
            demand.first - demand.last_wake < _AFTERGLOW
        )
        gap = _BURST_GAP if demand.is_several or follows_a_wake else GATHER_MILLIS
        return Wait("burst", min(demand.last + gap, demand.first + _LONGEST_BURST))
