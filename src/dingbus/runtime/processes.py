"""Starting a Python module, naming and signalling processes, and the limit on open files."""

import os
import resource
import signal
import sys
from contextlib import suppress


def python(module: str, *arguments: str) -> list[str]:
    # -P: a file in the current folder must not stand in for a library.
    return [sys.executable, "-P", "-m", module, *arguments]


def signal_group(leader: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def name_of(pid: int) -> str:
    """An id means something only on its machine, and there only in its container."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")  # noqa: PTH115
    return f"{pid} {os.uname().nodename} {namespace}"


def has_ended(name: str) -> bool:
    """False also where this process cannot tell."""
    with suppress(ValueError, OverflowError, PermissionError):
        if name == name_of(pid := int(name.partition(" ")[0])):
            try:
                os.kill(pid, 0)
            except ProcessLookupError:
                return True
    return False


def allow_open_files(wanted: int) -> int:
    """Returns how many the system allows now. The usual limit is 1,024 or less."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            most = wanted if hard < 0 else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
            soft = most
    return wanted if soft < 0 else soft
