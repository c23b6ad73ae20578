"""Declaring, pausing and removing sources."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dingbus import logs, settings
from dingbus.model.declaration import as_in_toml, differences
from dingbus.model.source import Source, SourceOptions, validate_options
from dingbus.model.times import to_millis
from dingbus.store.backend import server
from dingbus.store.backend.steps import Steps, clock, operation, script
from dingbus.store.recipients import directory, host_name
from dingbus.store.sources import sources
from dingbus.store.sources.sources import Stored
from dingbus.store.sources.state import Fields, Record, State, encode_fields, encode_source, skipped

_FRESH_START = dict.fromkeys(["crashes", "crashing_since", "restart_at", "parked", "finished"])


@operation
def add(
    name: str,
    options: Mapping[str, Any],
    *,
    warn: Callable[[str], None] = logs.warning,
) -> Steps[tuple[Source | None, Source]]:
    """Check a whole declaration and store it. Returns the source as it was and as it is."""
    valid = validate_options(name, options)
    yield from host_name.recall.steps()
    yield from server.prepare.steps()
    stored = yield from sources.read.steps(name)
    known = {each.lower() for found in stored for each in found.source.to}
    for recipient in valid.to:
        # A script must still run after one of its sources' recipients has retired.
        if recipient.lower() not in known:
            yield from directory.require_live.steps(recipient)
    before, after = yield from declare.steps(name, valid)
    if before:
        for surprise in _surprises(before, after, valid.model_fields_set):
            warn(surprise)
    if cause := after.why_never_seen((yield from clock())):
        warn(f"Source {name}: {cause}")
    return before, after


def _surprises(before: Source, after: Source, given: set[str]) -> Iterator[str]:
    """What someone who meant to change one option would not expect."""
    found = differences(before, after)
    # One schedule takes the place of another.
    if dropped := [key for key in found if key not in {*given, "cron", "every", "follow"}]:
        values = (f"{key} = {as_in_toml(key, found[key]['from'])}" for key in dropped)
        yield (
            f"Source {after.name} no longer has {', '.join(values)}. "
            "Each declaration replaces the last: to keep an option, give it again."
        )
    if after.since:
        yield "--since counts only when a source is created."
    if found and after.declared_in:
        yield (
            f"Source {after.name} is declared in {after.declared_in}. "
            "Change it there too, or the next `apply` or `up` undoes this."
        )


@operation
def declare(
    name: str, options: SourceOptions, *, declared_in: str | None = None
) -> Steps[tuple[Source | None, Source]]:
    return (
        yield from _update(name, lambda current: redeclared(current, name, options, declared_in))
    )


def redeclared(
    current: Source | None, name: str, options: SourceOptions, declared_in: str | None
) -> Source:
    """What `options` make of a source. It stays on its host, and paused if it is."""
    return Source.model_construct(
        **{**dict(options), "host": options.host or (current.host if current else settings.host())},
        name=name,
        paused=bool(current and current.paused),
        declared_in=declared_in or (current.declared_in if current else None),
    )


@operation
def set_paused(name: str, paused: bool) -> Steps[Source]:
    """Resuming also starts a parked or finished source again."""

    found = yield from sources.get.steps(name)

    def apply(current: Source | None) -> Source:
        return (current or found.source).model_copy(update={"paused": paused})

    return (yield from _update(name, apply, revives=not paused))[1]


@operation
def remove(name: str) -> Steps[Source]:
    """Forget its declaration and history. Its messages and receipts stay."""
    removed = (yield from sources.get.steps(name)).source
    while (found := (yield from sources.read.steps(name))) and not (
        yield from _save(name, found[0], "")
    ):
        pass
    return removed


def _update(
    name: str, apply: Callable[[Source | None], Source], *, revives: bool = False
) -> Steps[tuple[Source | None, Source]]:
    while True:
        stored = next(iter((yield from sources.read.steps(name))), None)
        before = stored.source if stored else None
        after = apply(before)
        is_revised = not before or _essence(before) != _essence(after)
        fields, record = _slots_after_change(
            stored, after, stored.now if stored else (yield from clock())
        )
        if is_revised or (revives and stored and (stored.state.parked or stored.state.finished)):
            fields = {**fields, **_FRESH_START}
        elif before and before.declared_in == after.declared_in:
            return before, after
        if (yield from _save(name, stored, encode_source(after), fields, record, is_revised)):
            return before, after


def _essence(source: Source) -> dict[str, Any]:
    return {**source.to_json(), "declared_in": None}


def _slots_after_change(
    stored: Stored | None, after: Source, now: int
) -> tuple[Fields, Record | None]:
    """A new schedule, like a resumed one, starts from now. What the old one owed is skipped."""
    state, record = stored.state if stored else State(), None
    if stored:
        before = stored.source
        is_resumed = before.paused and not after.paused
        if before.timing == after.timing and not is_resumed:
            return {}, None
        if not before.follow:
            reason = "paused" if before.paused else "the schedule changed"
            # Only a recurring source finishes the slot that it has begun.
            start = state.begun - 1 if state.begun and after.follow else state.settled_until
            record = skipped(before, start or now, now, reason=reason, now=now)
    if after.follow:
        return dict.fromkeys(["next_slot", "begun", "missed", "asked"]), record
    # Only the user's own start may lie ahead: any other was left there by Redis's clock.
    chosen = state.since if state.since > state.declared_at else 0
    since = to_millis(after.since) if after.since and not stored else max(now, chosen)
    return {"since": since, "declared_at": now, "next_slot": after.schedule.next(since)}, record


def _save(
    name: str,
    stored: Stored | None,
    declaration: str,
    fields: Fields | None = None,
    record: Record | None = None,
    is_revised: bool = True,
) -> Steps[bool]:
    outcome = yield from script(
        "sources/save",
        name,
        stored.declaration if stored else "",
        (stored and stored.state.last_slot) or "",
        declaration,
        encode_fields(fields or {}),
        record.encode() if record else "",
        "revised" if is_revised else "",
    )
    return bool(outcome == b"saved")
