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
    is_poll: bool = False,
    is_likely: bool = True,
) -> Steps[T | None]:
    """The first thing that `look` finds, or None at the time-out. It outlasts an outage of Redis.

    The topic is a recipient's key, a message's id or `keys.EVERY_INBOX` (lua/signals.lua).
    With `sweeps` it does the sweep's work meanwhile, so that alerts arrive with no worker.
    What `is_poll` wants unread mail and is followed by another, so it need not look into an empty
    inbox, nor at the time-out. Asking is a write, so what `is_likely` is looked for before that.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    spread = 1 + hash(topic) % 100 / 200
    gap = _SECONDS_BETWEEN_SWEEPS if sweeps else _SECONDS_BETWEEN_LOOKS * spread
    pause = _SHORTEST_PAUSE
    while True:
        try:
            listen, is_empty = None, False
            if not is_likely and (left := deadline - time.monotonic()) > 0:
                listen, is_empty = yield from _ask(topic, min(left, gap), sweeps)
            if sweeps:
                yield from sweep.step.steps()
            found = None if is_poll and is_empty else (yield from look())
            if found is not None and not isinstance(found, NotYet):
                return found
            if (left := deadline - time.monotonic()) <= 0:
                return None
            is_likely, pause = False, _SHORTEST_PAUSE
            if listen:
                seconds = min(listen.seconds, left, found.seconds if found else math.inf)
                is_likely = yield listen._replace(seconds=max(seconds, _SHORTEST_BLOCK))
                if is_poll and not is_likely and seconds == left:
                    return None
        except RedisAway:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            yield Pause(min(left, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)


def _ask(topic: str, seconds: float, sweeps: bool) -> Steps[tuple[Listen, bool]]:
    stream, last, due, is_empty = yield from script(
        "inbox/await_signal", topic, math.ceil(seconds * 1000), int(sweeps)
    )
    if due is not None:
        seconds = min(seconds, due / 1000)
    return Listen(topic.encode(), stream, last, seconds), bool(is_empty)
