"""The one way to wait for a change: ask for a signal, look, and block until the signal comes.

Asking comes before looking, so no change can fall between the two. A signal is only a hint, and a
slow look is the guarantee.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from dingbus.errors import RedisAway
from dingbus.store.backend.steps import Listen, Pause, Steps, script
from dingbus.store.maintenance import sweep

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 40.0  # And up to half as long again, so that waiters fall out of step.
_SECONDS_BETWEEN_SWEEPS = 5.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0
_SHORTEST_BLOCK = 0.005


class NotYet(NamedTuple):
    """What a look finds when time alone will change the answer, as the end of a lease does."""

    seconds: float


def until(
    topic: str,
    look: Callable[[], Steps[T | NotYet | None]],
    timeout: float | None,
    *,
    sweeps: bool = False,
) -> Steps[T | None]:
    """The first thing that `look` finds, or None at the time-out. It outlasts an outage of Redis.

    The topic is a recipient's key, a message's id or `keys.EVERY_INBOX` (lua/signals.lua).
    With `sweeps` it does the sweep's work meanwhile, so that alerts arrive with no worker.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    gap = (
        _SECONDS_BETWEEN_SWEEPS
        if sweeps
        else _SECONDS_BETWEEN_LOOKS * (1 + hash(topic) % 100 / 200)
    )
    # Asking is a write, which a look that is likely to succeed can do without.
    is_likely, pause = True, _SHORTEST_PAUSE
    while True:
        try:
            listen = None
            if not is_likely and (left := deadline - time.monotonic()) > 0:
                listen = yield from _ask(topic, min(left, gap), sweeps)
            if sweeps:
                yield from sweep.step.steps()
            found = yield from look()
            if found is not None and not isinstance(found, NotYet):
                return found
            if (left := deadline - time.monotonic()) <= 0:
                return None
            is_likely, pause = False, _SHORTEST_PAUSE
            if listen:
                seconds = min(listen.seconds, left, found.seconds if found else math.inf)
                is_likely = yield listen._replace(seconds=max(seconds, _SHORTEST_BLOCK))
        except RedisAway:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            yield Pause(min(left, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)


def _ask(topic: str, seconds: float, sweeps: bool) -> Steps[Listen]:
    stream, last, due = yield from script(
        "inbox/await_signal", topic, math.ceil(seconds * 1000), int(sweeps)
    )
    return Listen(
        topic.encode(), stream, last, seconds if due is None else min(seconds, due / 1000)
    )
