"""Durations and instants, as people type and read them. The store counts in milliseconds."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

Duration = str | float | timedelta

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_NUMBER = r"(?:\d+(?:\.\d+)?|(?<![\d.])\.\d+)"
_UNIT = r"ms|[smhdw]|(?:sec|second|min|minute|hr|hour|day|week)s?"
_PART = rf"({_NUMBER})\s*(?=(ms|[smhdw]))(?:{_UNIT})"  # A unit's word begins with its symbol.
# `1M` and `1M15D`, whereas `1H30M` and `1M30S` can only mean minutes.
_MAYBE_MONTHS = rf"\s*({_NUMBER})\s*M\s*($|{_NUMBER}\s*[wdhWDH])"
_LONGEST = 100 * 365 * 86_400


def parse_duration(value: object) -> float:
    """Seconds in `90s`, `1h30m`, a timedelta or a number of seconds. Raises ValueError."""
    seconds = parse_wait(value)
    if isinstance(value, str) and (lone := re.match(_MAYBE_MONTHS, value)):
        raise ValueError(
            f"{value!r} could mean minutes or months: write {lone[1]}m for minutes, "
            f"or days, as {float(lone[1]) * 30:g}d"
        )
    return seconds


def parse_positive_duration(value: object) -> float:
    return _positive(parse_duration(value))


def parse_wait(value: object) -> float:
    """A duration that nobody counts in months, so that `5M` is five minutes."""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif isinstance(value, str) and re.fullmatch(
        rf"({_PART}\s*)+|0", text := value.strip().lower()
    ):
        seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(_PART, text))
    else:
        raise ValueError(f"{value!r} is not a duration: {_advice(str(value).strip().lower())}")
    if not 0 <= seconds <= _LONGEST:
        raise ValueError(f"{value!r} is out of range: a duration is between 0s and 100 years")
    return float(seconds)


def parse_timeout(value: object) -> float:
    return _positive(parse_wait(value))


def _positive(seconds: float) -> float:
    if seconds < 0.001:
        raise ValueError("must be longer than 0s")
    return seconds


def _advice(text: str) -> str:
    if re.fullmatch(_NUMBER, text):
        return f"give it a unit, as in {text}s, {text}m, {text}h or {text}d"
    if re.search(r"\d\s*(mo|y)", text):
        return "months and years vary in length, so write days, as in 30d or 365d"
    return "write it like 90s, 10m, 2h or 7d"


def format_duration(seconds: float) -> str:
    """The exact duration as someone would type it: `90s` and `36h`, but `2h30m` and not `150m`."""
    millis = round(seconds * 1000)
    if 0 < millis < 1000:
        return f"{millis}ms"
    for unit in "dhms":
        count, rest = divmod(millis, round(_SECONDS_IN[unit] * 1000))
        if count and not rest and (count < 100 or unit == "d"):
            return f"{count}{unit}"
    if millis < 100_000:
        return f"{millis / 1000:g}s"
    unit = next(each for each in "dhm" if millis >= _SECONDS_IN[each] * 1000)
    count, rest = divmod(millis, round(_SECONDS_IN[unit] * 1000))
    return f"{count}{unit}{format_duration(rest / 1000)}"


def format_age(seconds: float) -> str:
    """A duration rounded down to one unit."""
    for unit in "dhm":
        if seconds >= _SECONDS_IN[unit]:
            return f"{int(seconds // _SECONDS_IN[unit])}{unit}"
    return f"{max(0, int(seconds))}s"


def parse_time(value: object) -> datetime:
    """An ISO 8601 instant; without an offset it is local time. Raises ValueError."""
    try:
        if not isinstance(value, datetime):
            text = re.sub(r"(?<=\d)[ T]+(?=\d:)", "T0", str(value).strip().upper())
            value = datetime.fromisoformat(text.replace(" UTC", "Z"))
        return value.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        is_misspelled = "isoformat" in str(error)
        cause = "write it like 2026-07-31 or 2026-07-31T06:00:00+02:00" if is_misspelled else error
        raise ValueError(f"{value!r} is not a time: {cause}") from None


def parse_storable_time(value: object) -> datetime:
    return check_year(parse_time(value))


def parse_expiry(value: object) -> float | datetime:
    """A duration, or a time."""
    return parse_storable_time(value) if _is_time(value) else parse_positive_duration(value)


def parse_moment(value: object) -> float | datetime:
    """A time, or how long ago."""
    return parse_time(value) if _is_time(value) else parse_duration(value)


def millis_of(moment: float | datetime, now: int) -> int:
    """The instant that a result of `parse_moment` stands for."""
    return to_millis(moment) if isinstance(moment, datetime) else now - round(moment * 1000)


def _is_time(value: object) -> bool:
    return isinstance(value, date) or (
        isinstance(value, str) and bool(re.search(r"\d[-/:]\d", value))
    )


def format_time(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@lru_cache(maxsize=64)  # A batch has few distinct times, and one object is pickled once.
def from_millis(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)


def check_year(instant: datetime) -> datetime:
    if not 1970 <= instant.year < 3000:
        raise ValueError("must lie between the years 1970 and 2999")
    return instant


def local_millis() -> int:
    """This host's clock. Redis's is the one that decides."""
    return time.time_ns() // 1_000_000


def to_millis(instant: datetime) -> int:
    return round(instant.timestamp() * 1000)
