"""The threads that run DINGs. Unlike an executor's, one that hangs does not block the exit."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from dingbus.workers.serving import Serving

# DINGs that end close together are acknowledged in one write.
_SECONDS_FOR_THE_NEXT = 0.001


class Threads:
    """Grows so that no DING ever waits for a thread. Used from one thread only."""

    def __init__(self) -> None:
        self._to_do: SimpleQueue[Serving] = SimpleQueue()
        self._done: SimpleQueue[Serving] = SimpleQueue()
        self._started = 0
        self.busy = 0

    def submit(self, serving: Serving) -> None:
        self.busy += 1
        if self.busy > self._started:
            self._started += 1
            threading.Thread(target=self._work, daemon=True).start()
        self._to_do.put(serving)

    def collect(self, timeout: float) -> list[Serving]:
        """What has finished, after waiting up to `timeout` for the first."""
        finished: list[Serving] = []
        with suppress(Empty):
            finished.append(self._done.get(timeout=timeout))
            while len(finished) < self.busy:
                finished.append(self._done.get(timeout=_SECONDS_FOR_THE_NEXT))
        self.busy -= len(finished)
        return finished

    def _work(self) -> None:
        while True:
            serving = self._to_do.get()
            try:
                serving.run()
            finally:
                self._done.put(serving)
            del serving  # An idle thread should not keep a large body alive.
