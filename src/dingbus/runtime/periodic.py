"""Work that is repeated in a thread. A failure is logged and reported, and the next pass comes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dingbus.runtime.progress import Activity
from dingbus.store.stats.heartbeats import SECONDS_OF_PATIENCE

_LONGEST_PAUSE_AFTER_FAILURE = 1


@dataclass
class PeriodicTask:
    name: str
    do: Callable[[], object]
    seconds_between: float = 1
    patience: float = SECONDS_OF_PATIENCE  # A pass that takes longer counts as hung.
    at_end: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        self._activity = Activity(self.name, self.patience)

    def attempt(self) -> None:
        with self._activity.attempt():
            self.do()

    def repeat(self, ended: threading.Event) -> None:
        self.attempt()
        while not ended.wait(self._pause()):
            self.attempt()
        self.at_end()

    def _pause(self) -> float:
        if self._activity.is_failing:
            return min(self.seconds_between, _LONGEST_PAUSE_AFTER_FAILURE)
        return self.seconds_between


@contextmanager
def every(seconds: float, do: Callable[[], object]) -> Iterator[None]:
    """For a user's process, which is no role: nothing is reported, and nothing is waited for."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            do()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def repeating(*tasks: PeriodicTask, seconds_to_end: float = 10) -> Iterator[None]:
    """Repeat the tasks while the block runs. Each has a thread, so none delays another."""
    ended = threading.Event()
    threads = [threading.Thread(target=each.repeat, args=[ended], daemon=True) for each in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        deadline = time.monotonic() + seconds_to_end
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
