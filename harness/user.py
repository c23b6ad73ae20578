"""Someone at a shell."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.processes import kill_tree, until

ROOT = Path(__file__).parent.parent
PROGRAMS = Path(sys.executable).parent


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


def start_web(user, *arguments, env=None):
    """Start the dashboard. Returns its address, without the closing slash."""
    process = user.start("web", "--port", 0, *arguments, env=env)
    until(lambda: "url=" in process.log.read_text() or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()
    return re.search(r"url=(\S+)/", process.log.read_text())[1]
