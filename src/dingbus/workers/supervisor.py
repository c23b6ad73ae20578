"""Keeps child processes running, and does the chores that are due every second."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dingbus import logs
from dingbus.errors import DingbusError, InvalidInput
from dingbus.workers import lifetime

_LONGEST_RESTART_PAUSE = 5
_SECONDS_TO_COUNT_AS_STABLE = 10


@dataclass
class Child:
    """A Python module to keep running. `is_ready` is given the process id."""

    name: str
    module: str
    arguments: Sequence[str] = ()
    is_ready: Callable[[int], bool] = lambda pid: True
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    start_at: float = field(default=0, init=False)
    restart_pause: float = field(default=0, init=False)


@dataclass
class Chore:
    name: str
    do: Callable[[], object]

    def __post_init__(self) -> None:
        self._trouble = logs.Trouble(self.name)

    def attempt(self) -> None:
        try:
            self.do()
        except Exception as error:  # One chore's fault must not stop the roles.
            self._trouble.seen(error)
        else:
            self._trouble.over()


class Supervisor:
    def __init__(self, children: Sequence[Child], chores: Sequence[Chore]) -> None:
        self._children = children
        self._chores = chores
        # Children read the one end. The other closes only when this process dies.
        self._lifeline, self._held_end = os.pipe()

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Run until told to stop, then let each child finish what it has in hand."""
        lifetime.watch_for_stop()
        is_ready, chores_at = False, 0.0
        try:
            while not lifetime.is_stopping():
                for child in self._children:
                    self._keep_running(child, is_starting_up=not is_ready)
                if time.monotonic() >= chores_at:
                    chores_at = time.monotonic() + 1
                    for chore in self._chores:
                        chore.attempt()
                if not is_ready and (is_ready := self._all_are_ready()):
                    on_ready()
                time.sleep(0.1)
        finally:
            self._stop_children()

    def _all_are_ready(self) -> bool:
        try:
            return all(each.process and each.is_ready(each.process.pid) for each in self._children)
        except DingbusError:
            return False

    def _keep_running(self, child: Child, *, is_starting_up: bool) -> None:
        now = time.monotonic()
        if child.process and (status := child.process.poll()) is not None:
            if is_starting_up and status == 2:
                raise _refused_to_start(child)
            was_stable = now > child.start_at + _SECONDS_TO_COUNT_AS_STABLE
            pause = 0 if was_stable else min(child.restart_pause * 2 + 0.1, _LONGEST_RESTART_PAUSE)
            child.process, child.start_at, child.restart_pause = None, now + pause, pause
            logs.warning("process ended; restarting it", role=child.name, status=status)
        if child.process is None and now >= child.start_at:
            child.start_at = now
            # -P: a file in the current folder must not stand in for a library.
            child.process = subprocess.Popen(
                [sys.executable, "-P", "-m", child.module, *child.arguments],
                stdin=subprocess.DEVNULL,
                env={**os.environ, lifetime.LIFELINE_VARIABLE: str(self._lifeline)},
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


def _refused_to_start(child: Child) -> InvalidInput:
    return InvalidInput("role_refused", f"The {child.name} refused to start; it says why above.")
