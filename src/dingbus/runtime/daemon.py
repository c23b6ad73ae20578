"""At most one `dingbus up` per home, and the means to start and stop it from outside."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dingbus.errors import InvalidInput, TryAgain
from dingbus.files import try_lock
from dingbus.model.text import decode
from dingbus.runtime import processes
from dingbus.runtime.log_file import LogFile

_SECONDS_TO_START = 60


class Daemon:
    """The lock says whether it runs; the file under the lock holds its id, then "ready"."""

    def __init__(self, home: Path) -> None:
        self._lock = home / "up.lock"
        self.log = LogFile(home)

    def pid(self) -> int | None:
        words = self._words()
        return int(words[0]) if words else None

    @contextmanager
    def claim(self) -> Iterator[None]:
        self._lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock.open("a") as lock:
            # Another command may hold the lock for an instant, to see whether it is free.
            while not try_lock(lock.fileno()):
                if pid := self.pid():
                    raise InvalidInput(
                        "already_up", f"dingbus is already up (pid {pid}). See `dingbus down`."
                    )
            self._lock.write_text(f"{os.getpid()}")
            try:
                yield
            finally:
                lock.truncate(0)

    def mark_ready(self) -> None:
        with self._lock.open("a") as lock:
            lock.write(" ready")

    def start(self, arguments: Sequence[str]) -> int:
        """Run `dingbus ARGUMENTS` in the background, and return its id once it is ready."""
        with self.log.open() as log:
            logged_before = log.tell()
            process = subprocess.Popen(
                processes.python("dingbus", *arguments),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        path, deadline = self.log.path, time.monotonic() + _SECONDS_TO_START
        while "ready" not in (words := self._words()):
            has_failed = process.poll() is not None and not words
            if has_failed or time.monotonic() > deadline:
                process.terminate()
                said = decode(path.read_bytes()[logged_before:][-2_000:])
                kind = InvalidInput if process.returncode == 2 else TryAgain
                raise kind("up_failed", f"dingbus did not come up. From {path}:\n{said}")
            time.sleep(0.05)
        return int(words[0])

    def stop(self) -> bool:
        """Ask it to stop and wait until it has. Says whether it was running."""
        if (pid := self.pid()) is None:
            return False
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        while self.pid() == pid:
            time.sleep(0.05)
        return True

    def _words(self) -> list[str]:
        try:
            with self._lock.open() as lock:
                return [] if try_lock(lock.fileno(), shared=True) else lock.read().split()
        except FileNotFoundError:
            return []
