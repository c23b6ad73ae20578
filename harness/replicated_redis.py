"""Three servers and three sentinels on loopback, started by the scripts that users run."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import redis

from harness.processes import kill_tree, spare_port, until
from harness.user import ROOT

PASSWORDS = {"admin": "admin-password-of-a-test", "client": "client-password-of-a-test"}
SERVICE = "dingbus"


def named_primary(sentinel):
    return ":".join(sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE))


def is_whole(servers, sentinels):
    """All agree, and both replicas confirm and could be promoted. `servers` is by address."""
    primary = named_primary(sentinels[0])
    for sentinel in sentinels:
        said = sentinel.sentinel_master(SERVICE)
        seen = (f"{said['ip']}:{said['port']}", said["flags"], said["num-other-sentinels"])
        flags = [each["flags"] for each in sentinel.sentinel_slaves(SERVICE)]
        if seen != (primary, "master", 2) or flags != ["slave"] * 2:
            return False
    for server in servers.values():
        info = server.info()
        if info.get("slave_priority") == 0 or info["aof_rewrite_in_progress"]:
            return False
    try:
        return servers[primary].pipeline(False).publish("any", "").wait(2, 100).execute()[1] == 2
    except redis.ResponseError:  # It has just become a replica.
        return False


class Node:
    """A server or a sentinel."""

    def __init__(self, kind, number, port, folder, env):
        self.address, self.folder = f"127.0.0.1:{port}", folder / f"{kind}-{number}"
        self.folder.mkdir()
        self.log = folder / f"{kind}-{number}.log"
        self._script = ROOT / "deploy" / "replicated" / f"{kind}.sh"
        self._env = {**env, "DINGBUS_NUMBER": str(number)}
        tls = env.get("DINGBUS_TLS_FOLDER")
        options = {"ssl": True, "ssl_ca_certs": f"{tls}/redis.crt"} if tls else {}
        self.client = redis.Redis(
            "127.0.0.1", port, username="admin", password=PASSWORDS["admin"], protocol=2,
            decode_responses=True, retry=None, **options,
        )  # fmt: skip
        self.process = None
        self.is_frozen = False

    @property
    def is_up(self):
        return self.process.poll() is None and not self.is_frozen

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                ["sh", self._script], cwd=self.folder, env=self._env, stdout=log, stderr=log
            )

    def kill(self):
        if self.process and self.process.poll() is None:
            kill_tree(self.process.pid)
            self.process.wait()
        self.is_frozen = False
        self.client.connection_pool.disconnect()

    def freeze(self):
        self.is_frozen = True
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.is_frozen = False
        self.process.send_signal(signal.SIGCONT)

    def lose_disk(self):
        self.kill()
        shutil.rmtree(self.folder)
        self.folder.mkdir()


class ReplicatedRedis:
    def __init__(self, tls_folder=None):
        self.folder = Path(tempfile.mkdtemp(prefix="redis-", dir="/tmp"))
        self._tls = tls_folder
        taken = set()
        while len(taken) < 6:
            taken.add(spare_port())
        ports = {"server": sorted(taken)[:3], "sentinel": sorted(taken)[3:]}
        env = {**os.environ, "DINGBUS_TLS_FOLDER": str(tls_folder or "")}
        env |= {f"DINGBUS_{user.upper()}_PASSWORD": each for user, each in PASSWORDS.items()}
        for kind, own in ports.items():
            env[f"DINGBUS_{kind.upper()}S"] = ",".join(f"127.0.0.1:{port}" for port in own)
        self.servers, self.sentinels = (
            [Node(kind, number, port, self.folder, env) for number, port in enumerate(own, 1)]
            for kind, own in ports.items()
        )
        self.url = self.url_of("admin")

    def url_of(self, user):
        places = ",".join(each.address for each in self.sentinels)
        rest = f"+sentinel://{user}:{PASSWORDS[user]}@{places}/{SERVICE}"
        return f"rediss{rest}?ssl_ca_certs={self._tls}/redis.crt" if self._tls else f"redis{rest}"

    @property
    def primary(self):
        asked = next(each for each in self.sentinels if each.is_up)
        address = named_primary(asked.client)
        return next(each for each in self.servers if each.address == address)

    @property
    def client(self):
        return self.primary.client

    @property
    def replicas(self):
        primary = self.primary
        return [each for each in self.servers if each is not primary]

    def fail_over(self):
        """A planned one. It returns when a replica has been promoted."""
        before = self.primary

        def is_begun():
            try:
                return self.sentinels[0].client.execute_command("SENTINEL", "FAILOVER", SERVICE)
            except redis.ResponseError:  # It has yet to learn that a replica is fit.
                return False

        until(is_begun, pause=0.2)
        until(lambda: self.primary is not before)

    def mend(self):
        """Start what is down, and wait until all agree and both replicas follow."""
        for node in (*self.sentinels, *self.servers):
            if node.is_frozen:
                node.thaw()
            elif not (node.process and node.is_up):
                node.start()
        until(self._is_whole, pause=0.1)

    def _is_whole(self):
        servers = {each.address: each.client for each in self.servers}
        return is_whole(servers, [each.client for each in self.sentinels])

    def __enter__(self):
        try:
            self.mend()
        except BaseException:
            self.__exit__(True)
            raise
        return self

    def __exit__(self, has_failed=None, *_):
        for node in (*self.sentinels, *self.servers):
            node.kill()
            if has_failed and node.log.exists():
                print(node.log.name, node.log.read_text()[-2000:])
        shutil.rmtree(self.folder)
