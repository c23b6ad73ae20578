"""A shell that kills the running commands when this process dies, even by SIGKILL.

Otherwise an orphan could finish after its replacement, out of order or twice at once.
"""

import subprocess
import threading

_SCRIPT = 'while read -r line; do all=$line; done; for one in $all; do kill -9 "-$one"; done'

_lock = threading.Lock()
_groups: set[int] = set()
_shell: subprocess.Popen[bytes] | None = None


def watch(group: int) -> None:
    with _lock:
        _groups.add(group)
        _tell()


def forget(group: int) -> None:
    with _lock:
        _groups.discard(group)
        _tell()


def _tell() -> None:
    global _shell
    if _shell is None or _shell.poll() is not None:
        _shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
    assert _shell.stdin
    _shell.stdin.write(" ".join(map(str, _groups)).encode() + b"\n")
