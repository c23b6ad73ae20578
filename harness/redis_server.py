"""A Redis of one's own."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import redis

from dingbus.store.backend.private_server import DURABLE_SETTINGS
from harness.processes import until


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
