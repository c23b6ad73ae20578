"""Keeps child processes running, with periodic tasks beside them."""

import os
import subprocess
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from dingbus import logs
from dingbus.errors import DingbusError, InvalidInput, TryAgain
from dingbus.runtime import processes, signals
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.runtime.progress import Activity

_LONGEST_RESTART_PAUSE = 5
_ATTEMPTS_TO_START = 5
_SECONDS_TO_COUNT_AS_STABLE = 10


@dataclass
class Child:
    """A Python module to keep running, once it `is_wanted`. `is_ready` is given the process id."""

    name: str
    module: str
    arguments: Sequence[str] = ()
    is_ready: Callable[[int], bool] = lambda pid: True
    is_wanted: Callable[[], bool] = lambda: True
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    start_at: float = field(default=0, init=False)
    restart_pause: float = field(default=0, init=False)
    failed_starts: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.activity = Activity(f"{self.name} process")
        self._silence: dict[int, float] = {}  # Since when, by process id.

    def check_heartbeat(self, alive: Container[tuple[str, int]] | None) -> None:
        """A frozen process cannot say so itself. `alive` is None when Redis cannot be asked."""
        now, silence, self._silence = time.monotonic(), self._silence, {}
        if not (process := self.process) or alive is None:
            return
        if (self.name, process.pid) in alive:
            if now > self.start_at + _SECONDS_TO_COUNT_AS_STABLE:
                self.activity.over()
            return
        self._silence = {process.pid: silence.get(process.pid, now)}
        if now >= self._silence[process.pid] + _SECONDS_TO_COUNT_AS_STABLE:
            self.activity.seen(
                TryAgain(
                    "role_silent",
                    f"Process {process.pid} sends no heartbeat. "
                    f"`kill -9 {process.pid}` has it started again.",
                )
            )


class Supervisor:
    def __init__(self, children: Sequence[Child], tasks: Sequence[PeriodicTask]) -> None:
        self._children = children
        self._tasks = tasks
        # Children read the one end. The other closes only when this process dies.
        self._lifeline, self._held_end = os.pipe()

    def run(
        self, on_ready: Callable[[], None] = lambda: None, once: Callable[[], bool] = lambda: True
    ) -> None:
        """Run until told to stop, then let each child finish what it has in hand.

        `on_ready` is called when every child is ready and `once` holds too.
        """
        signals.watch_for_stop()
        is_ready = False
        try:
            with repeating(*self._tasks):
                while not signals.is_stopping():
                    wanted = [child for child in self._children if child.is_wanted()]
                    for child in wanted:
                        self._keep_running(child, is_starting_up=not is_ready)
                    if not is_ready and (is_ready := _all_are_ready(wanted, once)):
                        on_ready()
                    time.sleep(0.1)
        finally:
            self._stop_children()

    def _keep_running(self, child: Child, *, is_starting_up: bool) -> None:
        now = time.monotonic()
        if child.process and (status := child.process.poll()) is not None:
            if is_starting_up:
                _count_failed_start(child, status)
            was_stable = now > child.start_at + _SECONDS_TO_COUNT_AS_STABLE
            pause = 0 if was_stable else min(child.restart_pause * 2 + 0.1, _LONGEST_RESTART_PAUSE)
            child.process, child.start_at, child.restart_pause = None, now + pause, pause
            logs.warning("process ended; restarting it", role=child.name, status=status)
            ending = f"It ends soon after each start, the last time with status {status}."
            if not was_stable:
                child.activity.failed(TryAgain("role_failed", ending))
        if child.process is None and now >= child.start_at:
            child.start_at = now
            child.process = subprocess.Popen(
                processes.python(child.module, *child.arguments),
                stdin=subprocess.DEVNULL,
                env={**os.environ, signals.LIFELINE_VARIABLE: str(self._lifeline)},
                pass_fds=[self._lifeline],
            )
            logs.info("process started", role=child.name, pid=child.process.pid)

    def _stop_children(self) -> None:
        running = [child.process for child in self._children if child.process]
        for process in running:
            process.terminate()
        for process in running:
            process.wait()
        logs.info("stopped")


def _all_are_ready(children: Sequence[Child], once: Callable[[], bool]) -> bool:
    try:
        return all(each.process and each.is_ready(each.process.pid) for each in children) and once()
    except DingbusError:
        return False


def _count_failed_start(child: Child, status: int) -> None:
    """Whoever starts the roles is still there to hear why. Later, only a restart helps."""
    if status == 2:
        raise InvalidInput("role_refused", f"The {child.name} refused to start; it says why above.")
    child.failed_starts += 1
    if child.failed_starts == _ATTEMPTS_TO_START:
        raise TryAgain(
            "role_failed",
            f"The {child.name} ended {child.failed_starts} times before it was ready, "
            f"the last time with status {status}. Mend the cause above, then start again.",
        )
