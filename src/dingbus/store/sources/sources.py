"""Reading declared sources: their true state, their slots, and what became of each."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dingbus.errors import Refused
from dingbus.model.names import check_identifier, did_you_mean, nearest
from dingbus.model.slot_ids import slot_text
from dingbus.model.source import Source
from dingbus.model.times import from_millis, to_millis
from dingbus.model.validation import checked
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, command, operation, script, whole_hash
from dingbus.store.sources.state import Record, Retired, State, parse_retired, parse_source
from dingbus.store.stats import heartbeats

# A slot that starts later than this was missed.
ON_TIME_MILLIS = 30_000
_SOURCES_AT_ONCE = 100

RETIRED_FIX = (
    "Declare the source again with other recipients, or remove it, "
    "or undo the retirement with `dingbus recipient restore`."
)

Condition = Literal[
    "scheduled",  # Its next slot is ahead.
    "running",
    "late",  # It should run, and nothing runs it.
    "blocked",  # It has events that no recipient can take yet.
    "paused",
    "stopped",  # All its recipients have retired; for a long-running one, none is active.
    "starting",  # The rest are for long-running sources only.
    "restarting",
    "parked",
    "finished",
]


@dataclass(frozen=True)
class Status:
    """`detail` gives the cause and the fix where `state` needs one. `last` is its newest record."""

    source: Source
    state: Condition
    detail: str
    last_slot: datetime | None
    next_slot: datetime | None
    last_success: datetime | None
    last: Record | None
    waiting_since: int  # For a late one, a time that stays the same until it runs again.
    retired: Retired
    ran_ahead_until: int

    @property
    def is_faulty(self) -> bool:
        return self.state in ("late", "blocked", "parked")

    @property
    def is_off(self) -> bool:
        """As its owner wanted, so nothing about it needs anyone's attention."""
        return self.source.paused or self.state == "finished"

    def to_json(self) -> dict[str, Any]:
        return {
            **self.source.to_json(),
            "state": self.state,
            "detail": self.detail,
            "last_slot": self.last_slot and slot_text(to_millis(self.last_slot)),
            "next_slot": self.next_slot and slot_text(to_millis(self.next_slot)),
            "last_success": self.last_success and slot_text(to_millis(self.last_success)),
            "last_outcome": self.last and self.last.outcome,
        }


@dataclass(frozen=True)
class Stored:
    """One source as it was at `now`."""

    source: Source
    declaration: bytes
    state: State
    last: Record | None
    has_active_recipient: bool
    retired: Retired
    due_at: float
    ran_ahead_until: int
    now: int


@operation
def read(*names: str) -> Steps[list[Stored]]:
    """Those of `names` that exist, or all, by name."""
    wanted: list[str | bytes] = [checked("name", check_identifier, each) for each in names]
    if not names:
        wanted += yield from whole_hash(keys.SOURCES)
    found: list[Stored] = []
    # At least once, since only a script checks the store's format.
    for start in range(0, len(wanted) or 1, _SOURCES_AT_ONCE):
        found += yield from _read_page(wanted[start : start + _SOURCES_AT_ONCE])
    return sorted(found, key=lambda each: each.source.name)


def _read_page(names: list[str | bytes]) -> Steps[list[Stored]]:
    now, rows = yield from script("sources/list", *names)
    return [
        Stored(
            parse_source(json),
            json,
            State.parse(state),
            Record.parse(last) if last else None,
            bool(is_wanted),
            parse_retired(retired),
            float(due_at),
            int(ran_ahead),
            now,
        )
        for json, state, last, is_wanted, retired, due_at, ran_ahead in rows
    ]


@operation
def get(name: str) -> Steps[Stored]:
    if not (found := (yield from read.steps(name))):
        raise (yield from unknown.steps(name))
    return found[0]


@operation
def declared() -> Steps[list[Source]]:
    return [each.source for each in (yield from read.steps())]


@operation
def statuses(*names: str) -> Steps[list[Status]]:
    found = yield from read.steps(*names)
    everyone = (yield from heartbeats.everyone.steps()) if found else []
    alive = {(each.role, each.host) for each in everyone if each.alive_until > found[0].now}
    return [_status(each, alive) for each in found]


@operation
def history(name: str, limit: int | None = None) -> Steps[list[Record]]:
    """The newest `limit` records, oldest first. The store keeps 1,000 for each source."""
    yield from get.steps(name)
    stored = yield from command("LRANGE", keys.SOURCE_HISTORY + name, -(limit or 0), -1)
    return sorted(map(Record.parse, stored), key=lambda record: record.slot)


@operation
def unknown(name: str) -> Steps[Refused]:
    near = nearest(name, [each.name for each in (yield from declared.steps())])
    fix = did_you_mean(near, "See `dingbus source ls`.")
    return Refused(
        "unknown_source", f"There is no source {name}. {fix}", source=name, suggestions=near
    )


def why_unserved(retired: Retired) -> str:
    return " ".join(
        f"{name} has retired" + (f", and its successor is {successor}." if successor else ".")
        for name, successor in retired.items()
    )


def _status(stored: Stored, alive: set[tuple[str, str]]) -> Status:
    source, state = stored.source, stored.state
    condition, detail = _condition(stored, _missing_role(source, alive))
    if stored.retired and not (detail or source.paused or state.finished):
        detail = f"{why_unserved(stored.retired)} {RETIRED_FIX}"
    has_next = state.next_slot and not (source.follow or source.paused or condition == "stopped")
    return Status(
        source,
        condition,
        detail,
        from_millis(state.last_slot) if state.last_slot else None,
        from_millis(state.next_slot) if has_next else None,
        from_millis(state.last_success) if state.last_success else None,
        stored.last,
        _waiting_since(stored),
        stored.retired,
        stored.ran_ahead_until,
    )


def _waiting_since(stored: Stored) -> int:
    state = stored.state
    if stored.source.follow:
        return max(state.lease_until, stored.last.at if stored.last else 0)
    return state.begun or state.next_slot


def _condition(stored: Stored, missing_role: str) -> tuple[Condition, str]:
    source, state, now = stored.source, stored.state, stored.now
    # A lease from further ahead was left behind by a clock that went back.
    if state.token and now < state.lease_until < now + ON_TIME_MILLIS and not state.doubted:
        return ("blocked", state.waiting) if state.waiting else ("running", "")
    if source.paused:
        return "paused", ""
    if state.finished:
        return "finished", ""
    if all(name in stored.retired for name in source.to):
        return "stopped", ""
    if source.follow:
        return _condition_between_runs(stored, missing_role)
    overdue = now - min(state.begun or state.next_slot or stored.due_at or now, state.asked or now)
    is_late = overdue > (0 if missing_role else ON_TIME_MILLIS)
    return "late" if is_late else "scheduled", missing_role


def _condition_between_runs(stored: Stored, missing_role: str) -> tuple[Condition, str]:
    ending = stored.last.detail if stored.last else ""
    if stored.state.parked:
        return "parked", f"It kept ending ({ending}). Fix it, then run `dingbus source resume`."
    if not stored.has_active_recipient:
        return "stopped", "None of its recipients is active."
    is_overdue = stored.due_at and stored.now - stored.due_at > ON_TIME_MILLIS
    if missing_role or is_overdue:
        return "late", missing_role
    return ("restarting", ending) if stored.state.crashes else ("starting", "")


def _missing_role(source: Source, alive: set[tuple[str, str]]) -> str:
    if ("worker", source.host) not in alive:
        return f"No worker is alive on {source.host}: run `dingbus up` there."
    if not source.follow and all(role != "scheduler" for role, _ in alive):
        return "No scheduler is alive: run `dingbus up` or `dingbus scheduler`."
    return ""
