"""How a role's process learns that it should stop, or read its files again."""

import os
import signal
import threading
import time
from collections.abc import Callable

LIFELINE_VARIABLE = "DINGBUS_LIFELINE"

# A plain flag: a signal handler that takes an Event's lock can deadlock.
_stopping = False
_hangups = 0
_is_supervised = LIFELINE_VARIABLE in os.environ


def stop(*_: object) -> None:
    global _stopping
    _stopping = True


def is_stopping() -> bool:
    return _stopping


def watch_for_stop() -> None:
    """From now on SIGTERM and Ctrl-C ask for a clean stop, and we die with our supervisor."""
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    survive_hangups()
    die_with_supervisor()


def survive_hangups() -> None:
    """Counted and not ignored, since every program that we start would ignore them too."""

    def count(*_: object) -> None:
        global _hangups
        _hangups += 1

    signal.signal(signal.SIGHUP, count)


def once_per_hangup(do: Callable[[], object]) -> Callable[[], None]:
    """For a periodic task. If `do` fails, it is still owed."""
    heeded = 0

    def look() -> None:
        nonlocal heeded
        if (seen := _hangups) != heeded:
            do()
            heeded = seen

    return look


def is_supervised() -> bool:
    return _is_supervised


def die_with_supervisor() -> None:
    if descriptor := os.environ.pop(LIFELINE_VARIABLE, None):
        os.set_inheritable(int(descriptor), False)
        threading.Thread(target=_exit_at_end_of, args=[int(descriptor)], daemon=True).start()


def pause(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not _stopping and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))


def _exit_at_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    os._exit(1)
