"""Real servers and real processes for the tests, and the one way to wait for them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import redis

from dingbus.errors import RedisAway
from dingbus.store.backend.private_server import DURABLE_SETTINGS

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT.parent / "shared" / "samples"
PROGRAMS = Path(sys.executable).parent


def until(condition, timeout=60, pause=0.02):
    """Poll until `condition()` is true, and return its value. The time-out only ends a hang."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(RedisAway, redis.ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(pause)


def require(found, what):
    """Skip where `what` is missing, but fail in CI, where it must be there."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def json_lines(path):
    """The whole lines of a file that a handler appends to."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class RedisServer:
    """A durable server on a Unix socket of its own. It can be killed and started again."""

    def __init__(self, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="redis-", dir="/tmp"))
        self.socket = self.folder / "s"
        self.url = f"unix://{self.socket}"
        self.settings = {**DURABLE_SETTINGS, "port": 0, "unixsocket": self.socket, **settings}
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        flags = [word for key, value in self.settings.items() for word in (f"--{key}", str(value))]
        self.process = subprocess.Popen(
            [program, *flags], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        until(self._answers)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
        shutil.rmtree(self.folder)


@dataclass
class Result:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        [only] = self.lines
        return only


class User:
    """Runs the installed commands in one folder, and ends whatever it started."""

    def __init__(self, folder, **env):
        self.folder = folder
        self.home = folder / "home"
        self.env = {
            **os.environ,
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "DINGBUS_HOME": str(self.home),
            "COLUMNS": "80",
            **env,
        }
        self._started = []

    def __call__(self, *arguments, stdin=b"", status=0, env=None, program="dingbus"):
        """Run `dingbus ARGUMENTS` and check its exit status, unless `status` is None."""
        done = subprocess.run(
            [program, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            cwd=self.folder,
            env={**self.env, **(env or {})},
            check=False,
        )
        result = Result(done.returncode, done.stdout, done.stderr.decode())
        assert "Traceback" not in result.err, result.err
        assert status in (None, result.status), (result.status, result.raw[:500], result.err)
        return result

    def start(self, *arguments, env=None, program="dingbus", **popen):
        """Start a command in the background. Unless redirected, it writes to `process.log`."""
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [program, *map(str, arguments)],
                cwd=self.folder,
                env={**self.env, **(env or {})},
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **popen},
            )
        process.log = log
        self._started.append(process)
        return process

    def start_worker(self, *arguments, env=None):
        process = self.start("worker", "--concurrency", 1, *arguments, env=env)
        until(lambda: "ready" in process.log.read_text() or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                kill_tree(process.pid)
            process.wait()
            print(process.args, process.log.read_text(errors="replace")[-4000:])
        if (self.home / "up.lock").exists() or (self.home / "redis").exists():
            self("down")
