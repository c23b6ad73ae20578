"""A worker's handler processes. Their number follows the calls under way, not the recipients."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dingbus.errors import NotNow
from dingbus.runtime import signals
from dingbus.workers.ding import Failed
from dingbus.workers.handlers.fork_server import ForkServer
from dingbus.workers.handlers.process import HandlerProcess

# A quick call is over sooner than another process could load the function.
_SECONDS_TO_WAIT_FOR_A_BUSY_ONE = 0.02
# Of one function. Many slow imports at once would only delay the first call.
_MOST_LOADING = 4
_MOST_IDLE = 32
# A function's last process stays, with whatever clients it has opened.
_SECONDS_TO_KEEP_A_SPARE = 10

# The variables that a new process goes without.
Hidden = Callable[[], list[str]]


class Pool:
    """Recipients with the same function share processes, but never at the same time."""

    def __init__(self) -> None:
        self._server = ForkServer()
        self._lock = threading.Lock()
        self._idle: dict[HandlerProcess, float] = {}  # Since when, the longest first.
        self._busy: Counter[str] = Counter()
        self._loading: Counter[str] = Counter()
        self._changed = defaultdict[str, threading.Condition](
            lambda: threading.Condition(self._lock)
        )
        self._stopping: list[threading.Thread] = []

    @contextmanager
    def borrow(
        self, function: str, deadline: float, hidden: Hidden = list
    ) -> Iterator[HandlerProcess]:
        """A process that has `function` loaded by the deadline, or else `Failed`."""
        process = self._take_idle(function, deadline) or self._start(function, deadline, hidden)
        try:
            yield process
        finally:
            with self._lock:
                self._busy[function] -= 1
                if process.is_running:
                    self._idle[process] = time.monotonic()
                    self._changed[function].notify()

    def trim(self) -> None:
        """Stop the processes that are not needed any more. It does not wait for them."""
        with self._lock:
            now, kept = time.monotonic(), list[str]()
            for process, since in reversed(list(self._idle.items())):
                is_spare = process.function in kept and now > since + _SECONDS_TO_KEEP_A_SPARE
                # One that is only between two leases is not surplus.
                is_surplus = len(kept) >= _MOST_IDLE and now > since + 1
                if is_spare or is_surplus:
                    self._retire(process)
                else:
                    kept.append(process.function)

    def close(self) -> None:
        with self._lock:
            for process in list(self._idle):
                self._retire(process)
        for thread in self._stopping:
            thread.join()
        self._server.stop()

    def _take_idle(self, function: str, deadline: float) -> HandlerProcess | None:
        """None means that the caller is to start one, and is counted as loading."""
        patient_until = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_BUSY_ONE
        with self._lock:
            while not (process := self._pop_idle(function)):
                now = time.monotonic()
                if signals.is_stopping():
                    raise NotNow("its worker was stopped")
                if now > deadline:
                    raise Failed(f"{function} did not load: timed out")
                if now < patient_until and (self._busy[function] or self._loading[function]):
                    self._changed[function].wait(patient_until - now)
                elif self._loading[function] >= _MOST_LOADING:
                    self._changed[function].wait(1)
                else:
                    self._loading[function] += 1
                    return None
            self._busy[function] += 1
            return process

    def _pop_idle(self, function: str) -> HandlerProcess | None:
        """The one used last, so that the others stay idle long enough to be stopped."""
        for process in [each for each in reversed(self._idle) if each.function == function]:
            if not process.has_ended_while_idle():
                del self._idle[process]
                return process
            self._retire(process)
        return None

    def _start(self, function: str, deadline: float, hidden: Hidden) -> HandlerProcess:
        process = None
        try:
            return (process := HandlerProcess(self._server, function, deadline, hidden()))
        finally:
            with self._lock:
                self._loading[function] -= 1
                self._busy[function] += process is not None
                self._changed[function].notify()

    def _retire(self, process: HandlerProcess) -> None:
        del self._idle[process]
        thread = threading.Thread(target=process.stop, daemon=True)
        thread.start()
        self._stopping = [*filter(threading.Thread.is_alive, self._stopping), thread]
