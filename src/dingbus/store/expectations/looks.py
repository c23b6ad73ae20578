"""Looking at expectations: to judge them, as the sweep does, or only to see how they stand."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from dingbus.errors import DingbusError
from dingbus.model.expectation import Declared, Expectation
from dingbus.model.times import format_time, from_millis
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, operation, script, whole_hash
from dingbus.store.expectations.state import Sighting
from dingbus.store.expectations.watch import Watch
from dingbus.store.maintenance import alerts

_SMALL_STEP, _FULL_STEP = 5, 50
# How many searches one look may make for an expectation, and how many messages each takes in.
_ROUNDS, _SEARCHED, _GLANCED_AT = 4, 256, 16


@dataclass
class Look:
    watch: Watch
    declaration: bytes
    stored_state: bytes
    due_at: int
    expectations_in_all: int


def read(names: Sequence[str | bytes]) -> Steps[list[Look]]:
    now, in_all, found = yield from script("expectations/read", *names)
    return [
        Look(Watch(parse(declaration), state, now), declaration, state, due_at, in_all)
        for declaration, state, due_at in found
    ]


def parse(declaration: bytes) -> Declared:
    return Declared.model_construct(**json.loads(declaration))


def judge_some(*, is_small: bool) -> Steps[bool]:
    """One step for those that are due. Says whether more may be."""
    most = _SMALL_STEP if is_small else _FULL_STEP
    looks = yield from _look_at((yield from script("expectations/pick", most)), _SEARCHED)
    yield from _keep(looks)
    return len(looks) == most or not all(look.watch.is_settled for look in looks)


@operation
def judge_all() -> Steps[list[Expectation]]:
    """How each stands now. Whatever alert that calls for is raised before this returns."""
    found = []
    for names in _pages((yield from whole_hash(keys.EXPECTATIONS))):
        looks = yield from _look_at(names, _SEARCHED)
        yield from _keep([
            look for look in looks if look.watch.state.owed or look.due_at <= look.watch.now
        ])  # fmt: skip
        found += [look.watch.report() for look in looks]
    return found


@operation
def glance() -> Steps[list[Look]]:
    """The same for `status`: it writes nothing, and searches only each window's newest messages."""
    looks = []
    for names in _pages((yield from whole_hash(keys.EXPECTATIONS))):
        looks += yield from _look_at(names, _GLANCED_AT)
    return looks


def _pages(declarations: dict[bytes, bytes]) -> Iterator[list[bytes]]:
    names = sorted(declarations)
    return (names[start : start + _FULL_STEP] for start in range(0, len(names), _FULL_STEP))


def _look_at(names: Sequence[bytes], most: int) -> Steps[list[Look]]:
    looks = yield from read(names)
    for _ in range(_ROUNDS):
        asking = [look.watch for look in looks if not look.watch.is_settled]
        while asking:
            questions = chain.from_iterable(watch.question() for watch in asking)
            answers = yield from script("expectations/search", most, *questions)
            for watch, answer in zip(asking, answers, strict=False):
                watch.hear(Sighting.model_validate_json(answer))
            del asking[: len(answers)]
    return looks


def _keep(looks: Sequence[Look]) -> Steps[None]:
    """An alert is saved as owed before it is raised, so whoever looks next finishes the job."""
    owing = [look for look in (yield from _save(looks)) if look.watch.state.owed]
    for look in owing:
        declared, owed = look.watch.declared, look.watch.state.owed
        # Redis is full, or the supervisor retired just now. It stays owed.
        with suppress(DingbusError):
            while owed:
                yield from alerts.raise_alert.steps(
                    about=declared.recipient,
                    kind=owed[0].kind,
                    cause=f"{declared.name}:{format_time(from_millis(owed[0].at))}",
                    subject=owed[0].subject,
                    body=owed[0].body,
                )
                del owed[0]
    yield from _save(owing)


def _save(looks: Sequence[Look]) -> Steps[list[Look]]:
    """Returns those that nobody else has changed meanwhile."""
    if not looks:
        return []
    arguments: list[str | bytes | int] = []
    for look in looks:
        watch, before = look.watch, look.stored_state
        look.stored_state = watch.state.encode().encode()
        due_at = watch.next_look(look.expectations_in_all)
        arguments += (watch.declared.key, look.declaration, before, look.stored_state, due_at)
    saved = yield from script("expectations/advance", *arguments)
    return [look for look, is_saved in zip(looks, saved, strict=True) if is_saved]
