"""Declaring and removing expectations."""

from collections.abc import Callable, Mapping
from typing import Any

from dingbus import logs
from dingbus.errors import Refused
from dingbus.model.declaration import differences
from dingbus.model.expectation import Declared, ExpectationOptions, validate_options
from dingbus.model.names import did_you_mean, name_key, nearest
from dingbus.store import keys
from dingbus.store.backend import server
from dingbus.store.backend.steps import Steps, clock, operation, script, whole_hash
from dingbus.store.expectations import looks
from dingbus.store.expectations.looks import Look
from dingbus.store.expectations.state import State
from dingbus.store.expectations.watch import Watch, armed
from dingbus.store.recipients import directory


@operation
def add(
    name: str, options: Mapping[str, Any], *, warn: Callable[[str], None] = logs.warning
) -> Steps[tuple[Declared | None, Watch]]:
    """Check a whole declaration and store it. Returns the expectation as it was and as it is."""
    valid = validate_options(name, options)
    yield from server.prepare.steps()
    known = yield from _find(name)
    # A script must still run after the recipient has retired.
    if not known or known.watch.declared.recipient.lower() != valid.recipient.lower():
        yield from directory.require_live.steps(valid.recipient)
    before, after = yield from declare.steps(name, valid)
    if before and before.declared_in and differences(before, after.declared):
        warn(
            f"Expectation {before.name} is declared in {before.declared_in}. "
            "Change it there too, or the next `apply` or `up` undoes this."
        )
    return before, after


@operation
def declare(
    name: str, options: ExpectationOptions, *, declared_in: str | None = None
) -> Steps[tuple[Declared | None, Watch]]:
    while True:
        known = yield from _find(name)
        before = known.watch.declared if known else None
        after = redeclared(before, name, options, declared_in)
        now = known.watch.now if known else (yield from clock())
        state = (_carried_over(known.watch, after) if known else armed(after, now)).encode()
        if (yield from _save(name, known, after.model_dump_json(), state)):
            return before, Watch(after, state.encode(), now)


def redeclared(
    current: Declared | None, name: str, options: ExpectationOptions, declared_in: str | None
) -> Declared:
    return Declared.model_construct(
        **dict(options),
        name=current.name if current else name,
        declared_in=declared_in or (current.declared_in if current else None),
    )


@operation
def remove(name: str) -> Steps[Declared]:
    """Its alerts stay."""
    while known := (yield from _find(name)):
        if (yield from _save(name, known, "", "")):
            return known.watch.declared
    near = nearest(name, [each.name for each in (yield from declared.steps())])
    fix = did_you_mean(near, "See `dingbus expect ls`.")
    raise Refused("unknown_expectation", f"There is no expectation {name}. {fix}", suggestions=near)


@operation
def declared() -> Steps[list[Declared]]:
    found = yield from whole_hash(keys.EXPECTATIONS)
    return [looks.parse(found[name]) for name in sorted(found)]


def _carried_over(watch: Watch, after: Declared) -> State:
    """Only watching other messages arms it anew. A new schedule keeps the window that is open."""
    before, state = watch.declared, watch.state
    if before.pair != after.pair:
        return armed(after, watch.now).model_copy(update={"owed": state.owed})
    slot = state.slot if before.schedule == after.schedule else after.schedule.next(watch.now)
    # A shorter grace must not end the window before it began.
    earliest = after.schedule.next(max(state.since - round(after.grace * 1000), 0))
    return state.model_copy(update={"slot": max(slot, earliest), "search": None})


def _find(name: str) -> Steps[Look | None]:
    return next(iter((yield from looks.read([name_key(name)]))), None)


def _save(name: str, known: Look | None, declaration: str, state: str) -> Steps[bool]:
    as_read = (known.declaration, known.stored_state) if known else ("", "")
    outcome = yield from script("expectations/save", name_key(name), *as_read, declaration, state)
    return bool(outcome == b"saved")
