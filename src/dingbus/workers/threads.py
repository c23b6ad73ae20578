"""The threads that run DINGs. Unlike an executor's, one that hangs does not block the exit."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

from dingbus.workers import shared_calls
from dingbus.workers.attempt import Attempt

# DINGs that end close together are acknowledged in one write.
_SECONDS_FOR_THE_NEXT = 0.001


class Threads:
    """Grows so that no DING ever waits for a thread. Used from one thread only."""

    def __init__(self) -> None:
        self._to_do: SimpleQueue[list[Attempt]] = SimpleQueue()
        self._done: SimpleQueue[Attempt] = SimpleQueue()
        self._started = 0
        self.busy = 0

    def submit(self, attempts: Iterable[Attempt]) -> None:
        for group in shared_calls.groups(attempts):
            self.busy += len(group)
            while self.busy > self._started:
                self._started += 1
                threading.Thread(target=self._work, daemon=True).start()
            self._to_do.put(group)

    def collect(self, timeout: float) -> list[Attempt]:
        """What has finished, after waiting up to `timeout` for the first."""
        finished: list[Attempt] = []
        with suppress(Empty):
            finished.append(self._done.get(timeout=timeout))
            while len(finished) < self.busy:
                finished.append(self._done.get(timeout=_SECONDS_FOR_THE_NEXT))
        self.busy -= len(finished)
        return finished

    def _work(self) -> None:
        while True:
            self._run(self._to_do.get())

    def _run(self, group: list[Attempt]) -> None:
        if len(group) > 1:
            shared_calls.run(group, self._done.put, lambda each: self._to_do.put([each]))
            return
        try:
            group[0].run()
        finally:
            self._done.put(group[0])
