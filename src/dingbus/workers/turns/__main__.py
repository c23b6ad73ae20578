"""A turn's keeper. It holds the conversation's lock, runs the agent, and ends all that is left.

It is a process of its own so that it can do the last also for a worker that was killed.
Its arguments are the worker's process id, and a file that must not outlast the turn.
"""

import fcntl
import hashlib
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from dingbus.runtime import descendants, guardian
from dingbus.workers.turns.task import Busy, CannotResume, Task, TurnFailed, tell

_SECONDS_BETWEEN_LOOKS = 0.1


def keep(task: Task, worker: int) -> None:
    descendants.adopt()
    guardian.watch(os.getpid())
    threading.Thread(target=_watch, args=[worker, task.timeout], daemon=True).start()
    try:
        _lock(task)
        tell("answer", _take_turn(task))
    except Busy as cause:
        tell("busy", str(cause))
    except TurnFailed as cause:
        tell("failure", str(cause))
    except Exception as error:
        tell("failure", f"{type(error).__name__}: {error}")


def _take_turn(task: Task) -> str:
    driver = import_module(f"{__package__}.{task.program}")
    try:
        return str(driver.take_turn(task))
    except CannotResume as cause:
        if not task.conversation:
            raise
        # The old one is forgotten only once a new one has begun.
        tell("anew", str(cause))
        return str(driver.take_turn(replace(task, conversation=None)))


def _lock(task: Task) -> None:
    """A lease can pass to another worker while the first is only paused. This lock cannot.

    Each conversation is one byte of a file that stays empty, so that no files pile up.
    """
    place = int.from_bytes(hashlib.sha256(task.lock_name.encode()).digest()[:7])
    descriptor = os.open(task.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
    except (BlockingIOError, PermissionError):
        raise Busy("an earlier turn is still running in its conversation") from None


def _watch(worker: int, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while os.getppid() == worker and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _leave(*_: object) -> NoReturn:
    """In the main thread, which therefore starts nothing more."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    descendants.end_all()
    with suppress(OSError):
        Path(sys.argv[2]).unlink()
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _leave)
    try:
        keep(Task(**json.load(sys.stdin)), int(sys.argv[1]))
    finally:
        _leave()
