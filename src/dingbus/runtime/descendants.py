"""Ending all that this process has started. An agent's tools leave its process group."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_OF_GRACE = 1
_SECONDS_TO_DIE = 10  # One that waits for a dead disk never does.


def adopt() -> None:
    """On Linux, a process whose parent ends becomes this one's child, and so is still found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def end_all() -> None:
    """SIGTERM, and a moment later SIGKILL."""
    began_at, left = time.monotonic(), _living({os.getpid()})
    _signal(left, signal.SIGTERM)
    while left and (waited := time.monotonic() - began_at) < _SECONDS_TO_DIE:
        if waited > _SECONDS_OF_GRACE:
            _signal(left, signal.SIGKILL)
        time.sleep(0.02)
        left = _living({os.getpid(), *left})


def _signal(processes: set[int], number: int) -> None:
    for pid in processes:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _living(roots: set[int]) -> set[int]:
    """Those of the roots and their descendants that still run, less this process."""
    children, found = defaultdict(list), []
    for pid, parent in _processes():
        children[parent].append(pid)
        if pid in roots:
            found.append(pid)
    for pid in found:
        found += children.pop(pid, ())
    return set(found) - {os.getpid()}


def _processes() -> Iterator[tuple[int, int]]:
    """Each that has not ended, with its parent."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (it is quicker)
            with suppress(OSError, ValueError):
                status = Path("/proc", name, "stat").read_bytes()
                state, parent = status.rpartition(b")")[2].split()[:2]
                if state != b"Z":
                    yield int(name), int(parent)
    else:
        with subprocess.Popen(["ps", "-Ao", "pid=,ppid=,state="], stdout=subprocess.PIPE) as ps:
            for pid, parent, state in map(bytes.split, ps.communicate()[0].splitlines()):
                if int(pid) != ps.pid and not state.startswith(b"Z"):
                    yield int(pid), int(parent)
