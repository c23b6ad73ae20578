"""The event ids of a recurring source: a template, filled in for each slot."""

import re
from datetime import datetime
from functools import lru_cache

from dingbus.model.names import check_identifier
from dingbus.model.schedule import DAY, Interval, Schedule
from dingbus.model.times import format_time, from_millis, to_millis

_PLACEHOLDER = re.compile(r"\{(slot|date)\}")


def check_template(template: str) -> str:
    if re.search("[{}]", _PLACEHOLDER.sub("", template)):
        raise ValueError(f"{template!r} has an unknown placeholder: use {{slot}} or {{date}}")
    check_identifier(_PLACEHOLDER.sub(slot_text(0), template))
    return template


def check_distinct(template: str, schedule: Schedule | None) -> str:
    """No two slots may have the same id."""
    if "{slot}" in template:
        return template
    if "{date}" not in template:
        raise ValueError(f"{template!r} gives every slot the same id: add {{slot}} or {{date}}")
    if schedule and _has_two_slots_a_day(schedule):
        raise ValueError(
            f"{template!r} gives two slots of one day the same id, so the second would make "
            "no event: use {slot}"
        )
    return template


def event_id_for(template: str, schedule: Schedule, slot: int) -> str:
    values = {"slot": slot_text(slot), "date": str(schedule.local(slot).date())}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def slot_text(slot: int) -> str:
    return from_millis(slot).strftime("%Y-%m-%dT%H:%M:%SZ")


def manual_event_id(asked_at: int) -> str:
    return f"run:{format_time(from_millis(asked_at))}"


@lru_cache(maxsize=1024)
def _has_two_slots_a_day(schedule: Schedule) -> bool:
    if isinstance(schedule, Interval) and schedule.period < DAY:
        return True
    # A year from the first slot takes in both clock changes.
    first = schedule.next(to_millis(datetime.now(schedule.zone)))
    days = set()
    for slot in schedule.between(first - DAY, first + 370 * DAY):
        if (day := schedule.local(slot).date()) in days:
            return True
        days.add(day)
    return False
