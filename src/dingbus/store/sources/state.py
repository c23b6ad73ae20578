"""The stored forms of a source's declaration, state and history."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, Self

from dingbus.model.slot_ids import slot_text
from dingbus.model.source import Source
from dingbus.model.times import format_time, from_millis
from dingbus.store.records import known_fields

Outcome = Literal[
    "on_time",
    "caught_up",
    "manual",  # Asked for with `source run`.
    "failed",  # The command failed. A slot's event says so.
    "skipped",
    "empty",  # No output, from a poller or with `skip_empty`; a success with `only_failures`.
    "deduplicated",  # Every recipient had the event already, or all of a poller's lines.
    "refused",  # A recipient would not take the event.
    "stopped",  # A long-running command was told to end.
    "finished",  # It exited 0, and restarts only on failure.
]
Fields = Mapping[str, int | str | None]
# A source's retired recipients, as it spells them, each with its successor or "".
Retired = Mapping[str, str]


@dataclass(frozen=True)
class Record:
    """What became of one slot, of `count` skipped slots from `slot` to `last_slot`, or of one run
    of a long-running source that started at `slot`. Times are milliseconds."""

    slot: int
    outcome: Outcome
    at: int
    detail: str = ""
    count: int = 1
    last_slot: int | None = None
    event_id: str | None = None
    message_ids: list[str] = field(default_factory=list)
    stderr: str = ""  # The end of it.

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        return known_fields(cls, json.loads(stored))

    def encode(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value})

    def to_json(self) -> dict[str, Any]:
        return {
            **asdict(self),
            "slot": slot_text(self.slot),
            "last_slot": slot_text(self.last_slot or self.slot),
            "at": format_time(from_millis(self.at)),
        }


@dataclass(frozen=True)
class State:
    """The hash that `sources/source.lua` describes. What is absent is 0 or empty."""

    revision: int = 0
    since: int = 0
    declared_at: int = 0
    last_slot: int = 0
    next_slot: int = 0
    begun: int = 0
    missed: int = 0
    asked: int = 0
    last_success: int = 0
    token: str = ""
    lease_until: int = 0
    doubted: int = 0
    step: str = ""
    waiting: str = ""
    crashes: int = 0
    crashing_since: int = 0
    restart_at: int = 0
    parked: int = 0
    finished: int = 0

    @classmethod
    def parse(cls, flat: Sequence[bytes]) -> Self:
        stored = {key.decode(): value for key, value in zip(flat[::2], flat[1::2], strict=True)}
        known = {key: stored[key].decode() for key in stored.keys() & cls.__annotations__.keys()}
        return cls(**{key: cls.__annotations__[key](text) for key, text in known.items()})

    @property
    def settled_until(self) -> int:
        """Every slot up to this time is in hand or dealt with."""
        return max(self.since, self.last_slot)


def encode_fields(fields: Fields) -> str:
    """None deletes a field."""
    return json.dumps({key: "" if value is None else str(value) for key, value in fields.items()})


def encode_source(source: Source) -> str:
    # In Lua a null is true. `since` matters only at creation, and then lives in the state.
    fields = {key: value for key, value in source.to_json().items() if value is not None}
    return json.dumps(fields, separators=(",", ":"))


def parse_source(stored: bytes) -> Source:
    # Not validated again: a rule may read differently on this host or in this version.
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in json.loads(stored).items()
    }
    for key in ("at", "expires"):
        if isinstance(fields.get(key), str):
            fields[key] = datetime.fromisoformat(fields[key])
    return Source.model_construct(**fields)


def parse_retired(flat: Sequence[bytes]) -> Retired:
    return {
        name.decode(): successor.decode()
        for name, successor in zip(flat[::2], flat[1::2], strict=True)
    }


def skipped(source: Source, start: int, end: int, *, reason: str, now: int) -> Record | None:
    """The record that skips the slots after `start` up to `end`, if there are any."""
    schedule = source.schedule
    if not (count := schedule.count(start, end)):
        return None
    [last] = schedule.newest(start, end, 1)
    return Record(schedule.next(start), "skipped", now, reason, count, last)
