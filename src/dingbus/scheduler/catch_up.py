"""Which of the slots that a source owes make an event. Time is passed in."""

from dataclasses import dataclass

from dingbus.model.source import Source
from dingbus.store.sources.sources import ON_TIME_MILLIS
from dingbus.store.sources.state import Record, State, skipped


@dataclass(frozen=True)
class Slot:
    at: int
    missed: int = 0  # How many missed slots its event stands for; 0 when it is on time.


@dataclass(frozen=True)
class Plan:
    """The skipped slots are always the oldest."""

    skipped: Record | None
    kept: list[Slot]


def skip_all(source: Source, state: State, now: int, reason: str) -> Plan:
    return Plan(skipped(source, state.settled_until, now, reason=reason, now=now), [])


def plan(source: Source, state: State, now: int) -> Plan:
    start, policy = state.settled_until, source.catch_up
    newest = source.schedule.newest(start, now, source.max_catch_up if policy == "all" else 1)
    if not newest:
        return Plan(None, [])
    last = newest[-1]
    is_prompt = last > state.declared_at and now - last <= ON_TIME_MILLIS
    reason = f"max_catch_up is {len(newest)}" if policy == "all" else f"catch_up is {policy}"
    older = skipped(source, start, newest[0] - 1, reason=reason, now=now)

    if policy == "all":
        return Plan(older, [Slot(at, 0 if at == last and is_prompt else 1) for at in newest])
    if is_prompt and not older:
        return Plan(None, [Slot(last)])
    missed = (older.count if older else 0) + 1
    if policy == "latest":
        return Plan(older, [Slot(last, missed)])
    return Plan(Record(older.slot if older else last, "skipped", now, reason, missed, last), [])
