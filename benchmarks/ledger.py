"""The handler that every system runs, and the shared memory in which it notes each event.

Workers import this, so it imports nothing that would add to their size.
"""

import mmap
import os
import time
from functools import cache
from pathlib import Path

BODY_BYTES = 256

_FILE = "ledger"
_MOST_EVENTS = 4_000_000
_SECONDS_WITHOUT_PROGRESS = 60


def event_id(number):
    """As long as a UUID, which is what most senders use."""
    return f"6f1c2a9e-4b7d-4e58-9a31-{number:012}"


def see(event_id, body):
    """The handler. It touches no socket and no disk, so that the queue is what is measured."""
    if len(body) == BODY_BYTES:
        _own_times()[int(event_id[-12:])] = time.monotonic()


def see_message(message):
    see(message.event_id, message.body)


@cache
def _own_times():
    Path(f"handler-{os.getpid()}").touch()
    return _times(Path(_FILE))


def _times(path):
    with path.open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("d")


class Ledger:
    """When the handlers that run in `folder` saw each event, by its number."""

    def __init__(self, folder):
        self._folder = folder
        with (folder / _FILE).open("wb") as file:
            file.truncate(8 * _MOST_EVENTS)
        self._times = _times(folder / _FILE)
        self._used = 0

    def take(self, count):
        """The numbers of `count` new events."""
        self._used += count
        assert self._used <= _MOST_EVENTS, "the ledger is full: measure for less time"
        return range(self._used - count, self._used)

    def has_seen(self, number):
        return self._times[number] != 0

    def wait(self, numbers):
        """Wait until the handler has seen every one, and return when it saw the last."""
        for number in numbers:
            if not self._times[number]:
                self._wait_for(number)
        return max(self._times[numbers.start : numbers.stop])

    def handler_pids(self):
        return [int(path.name.partition("-")[2]) for path in self._folder.glob("handler-*")]

    def _wait_for(self, number):
        deadline = time.monotonic() + _SECONDS_WITHOUT_PROGRESS
        while not self._times[number]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the handler never saw {event_id(number)} with its body")
            time.sleep(0.005)
