"""The Redis of compose.yaml, with its settings and users, but without a container."""

import os
import shutil
import subprocess

import redis

from chaos.docker import compose_command
from tests.harness import ROOT, RedisServer, require, until

START = ROOT / "deploy" / "redis" / "start.sh"
PASSWORDS = {"admin": "admin-password-of-a-test", "client": "client-password-of-a-test"}
PASSWORD_SETTINGS = {f"DINGBUS_{user.upper()}_PASSWORD": each for user, each in PASSWORDS.items()}


def require_docker():
    require(compose_command(), "Docker with Compose")
    require(shutil.which("dpkg-query"), "Debian's package list, for the stand-in images,")


class ShippedRedis(RedisServer):
    def __init__(self, *flags, root=ROOT):
        super().__init__()
        self.script = root / START.relative_to(ROOT)
        self.flags = ["--port", 0, "--unixsocket", self.socket, *flags]

    def start(self):
        self.process = subprocess.Popen(
            ["sh", self.script, *map(str, self.flags)],
            cwd=self.folder,
            env={**os.environ, **PASSWORD_SETTINGS},
            stdout=subprocess.DEVNULL,
        )
        until(self._answers)

    def url_of(self, user):
        return f"unix://{user}:{PASSWORDS[user]}@{self.socket}"

    def connect(self, user):
        return redis.Redis.from_url(self.url_of(user), protocol=2)
