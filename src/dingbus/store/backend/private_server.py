"""The Redis that dingbus runs for itself when no URL is set.

Most commands find it running, so what it takes to start or copy it is imported only then.
"""

import hashlib
import os
import time
from collections.abc import Generator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from urllib.parse import quote

from dingbus.errors import InvalidInput, RedisAway, Refused
from dingbus.files import locked, try_lock
from dingbus.store.backend import post_mortem
from dingbus.store.backend.failures import Failure, TimedOut
from dingbus.store.backend.sockets import Sockets
from dingbus.store.backend.steps import Pause

DURABLE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "aof-use-rdb-preamble": "no",
    "maxmemory-policy": "noeviction",
    "save": "",
}

_LONGEST_SOCKET_PATH = 100
_SECONDS_TO_START = 60


class PrivateServer:
    """The server holds the lock on its folder for life, so two never share the data."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "redis"
        self.socket = self.folder / "redis.sock"
        if len(bytes(self.socket)) > _LONGEST_SOCKET_PATH:
            # Not $TMPDIR: a timer and a shell must agree on the path.
            name = hashlib.sha256(bytes(home)).hexdigest()[:24]
            self.socket = Path(f"/tmp/dingbus-{os.getuid()}/{name}.sock")
            self._claim_socket_folder()
        self.url = f"unix://{quote(str(self.socket))}"

    def create(self) -> bool:
        """Make the data folder. Says whether it is new."""
        is_new = not self.folder.exists()
        if is_new:
            _find_program()
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
        return is_new

    def starting(self) -> Generator[Pause, None, None]:
        """End once the server answers, starting it unless another process already has."""
        if not self.folder.exists():
            raise Refused(
                "no_bus",
                f"There is no bus in {self.folder.parent}. Start one with `dingbus recipient add "
                "NAME` or `dingbus up`, or set DINGBUS_URL or DINGBUS_HOME.",
            )
        deadline = time.monotonic() + _SECONDS_TO_START
        launches = 0
        while not self._answers():
            # A third launch would bury the last words of the second in the log.
            launches += self._launch() if launches < 2 else self._has_ended()
            if launches > 2 or time.monotonic() > deadline:
                raise post_mortem.failed_start(self.folder, Path(_find_program()))
            yield Pause(0.02)

    def stop(self) -> bool:
        """Shut the server down and wait until it has let go. Says whether it was running."""
        if not self.folder.exists():
            return False
        deadline = time.monotonic() + _SECONDS_TO_START
        was_running = False
        with (self.folder / "lock").open("a") as lock:
            while not try_lock(lock.fileno()):
                was_running = True
                if time.monotonic() > deadline:
                    raise RedisAway(f"The private Redis in {self.folder} does not shut down.")
                with suppress(Failure):
                    self._tell("SHUTDOWN")
                time.sleep(0.02)
        return was_running

    def copying(self) -> AbstractContextManager[int]:
        return locked(self.folder / "copy.lock")

    def copy(self, label: str) -> Path:
        """Copy the running server's data to a folder beside its own, under `copying`."""
        import shutil

        copy = self.folder.with_name(f"{self.folder.name}-{label}")
        unfinished, data = copy.with_suffix(".part"), self.folder / "appendonlydir"
        manifest = data / "appendonly.aof.manifest"
        temporary = shutil.ignore_patterns("temp-*")
        while True:
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(mode=0o700)
            listed = manifest.read_bytes()
            try:
                shutil.copytree(data, unfinished / data.name, ignore=temporary)
            except OSError as error:
                if manifest.read_bytes() == listed:
                    shutil.rmtree(unfinished, ignore_errors=True)
                    raise RedisAway(
                        f"The bus's files are copied to {copy} before it is upgraded, and that "
                        f"failed ({error}). Make room on that disk, then try again.",
                        code="upgrade_pending",
                    ) from None
            if manifest.read_bytes() == listed:  # Else Redis rewrote its files meanwhile.
                break
        for path in (unfinished / data.name).iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        shutil.rmtree(copy, ignore_errors=True)
        return unfinished.rename(copy)

    def _tell(self, command: str) -> None:
        connections = Sockets(self.url, timeout=2)
        connections.exchange([[command]])
        connections.hang_up()

    def _answers(self) -> bool:
        try:
            self._tell("PING")
        except Failure as failure:
            # If it is up, the caller's own command will learn its fault.
            return not (failure.is_gone or isinstance(failure, TimedOut))
        return True

    def _has_ended(self) -> bool:
        with (self.folder / "lock").open("a") as lock:
            return try_lock(lock.fileno())

    def _launch(self) -> bool:
        import subprocess

        with (self.folder / "lock").open("a") as lock:
            if not try_lock(lock.fileno()):
                return False
            self._claim_socket_folder()
            options = {
                **DURABLE_SETTINGS,
                "port": "0",
                "unixsocket": str(self.socket),
                "unixsocketperm": "700",
                "logfile": "redis.log",
                "pidfile": "redis.pid",
                "daemonize": "yes",
            }
            flags = [word for key, value in options.items() for word in (f"--{key}", value)]
            subprocess.run(
                [_find_program(), *flags],
                cwd=self.folder,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                check=False,
            )
            return True

    def _claim_socket_folder(self) -> None:
        folder = self.socket.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder != self.folder and folder.lstat().st_uid != os.getuid():
            raise InvalidInput(
                "invalid_home",
                f"{folder} belongs to another user. Remove it, or set a shorter DINGBUS_HOME.",
            )


def _find_program() -> str:
    import shutil

    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return str(Path(program).absolute())
    raise RedisAway(
        "There is no redis-server on PATH. Install it (`apt install redis-server`, "
        "`brew install redis` or `conda install -c conda-forge redis-server`), or set DINGBUS_URL.",
        code="redis_not_installed",
    )
