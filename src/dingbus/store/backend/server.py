"""Whether the Redis server is fit to hold a bus."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from dingbus import logs, settings
from dingbus.errors import InvalidInput, RedisAway, Refused
from dingbus.store import keys
from dingbus.store.backend.failures import REPLICA, SERVER_FAULT, cluster_refused
from dingbus.store.backend.steps import (
    Steps,
    command,
    fields_of_info,
    locally,
    operation,
    pairs,
    script,
)
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from dingbus.model.replicas import ReplicatedBus

T = TypeVar("T")

# It changes neither the user's password nor whether it is on.
REPLAY_FIX = "ACL SETUSER default allkeys allcommands"
REPLAY_LOSS = (
    "the user `default` may not write, and Redis 7 replays its append-only file as that user: "
    "a restart can lose every message"
)

_FILLING, _NEARLY_FULL = 0.75, 0.9


@dataclass(frozen=True)
class Server:
    version: tuple[int, ...]
    is_cluster: bool
    eviction_policy: str
    used_memory: int
    max_memory: int
    append_only: bool
    fsync: str | None  # None where CONFIG is forbidden, as on hosted servers.
    is_replica: bool = False
    rewrite_has_failed: bool = False
    machine_memory: int = 0
    has_replicas: bool = False

    @property
    def is_filling(self) -> bool:
        # Half of a machine is enough: rewriting the append-only file can take as much again.
        threshold = self.max_memory * _FILLING or self.machine_memory / 2
        return 0 < threshold <= self.used_memory

    @property
    def is_nearly_full(self) -> bool:
        return 0 < (self.max_memory or self.machine_memory) * _NEARLY_FULL <= self.used_memory

    @property
    def may_evict(self) -> bool:
        return self.eviction_policy != "noeviction"

    @property
    def possible_loss(self) -> str | None:
        """What a receipt does not guarantee on this server."""
        if not self.append_only:
            return "appendonly is off: a restart of Redis loses all since its last snapshot"
        return {
            "always": None,
            "everysec": "appendfsync is everysec: a power cut can lose 2 seconds of messages",
            "no": "appendfsync is no: a power cut can lose about 30 seconds of messages",
        }.get(self.fsync or "", "appendfsync cannot be read: a power cut may lose recent messages")


@operation
def describe() -> Steps[Server]:
    info = yield from information()
    fsync = (yield from _settings("appendfsync")).get("appendfsync")
    return Server(
        version=tuple(int(part) for part in info["redis_version"].split(".")),
        is_cluster=info.get("cluster_enabled") == "1",
        eviction_policy=info.get("maxmemory_policy", "noeviction"),
        used_memory=int(info["used_memory"]),
        max_memory=int(info.get("maxmemory", 0)),
        machine_memory=int(info.get("total_system_memory", 0)),
        append_only=info.get("aof_enabled") == "1",
        fsync=fsync,
        is_replica=info.get("role") in ("slave", "replica"),
        rewrite_has_failed=info.get("aof_last_bgrewrite_status") == "err",
        has_replicas=info.get("connected_slaves", "0") != "0",
    )


def information() -> Steps[dict[str, str]]:
    return fields_of_info((yield from command("INFO")))


def _settings(*names: str) -> Steps[dict[str, str]]:
    """Empty where CONFIG is forbidden."""
    try:
        return pairs(list(map(os.fsdecode, (yield from command("CONFIG", "GET", *names)))))
    except (Refused, RedisAway):
        return {}


def local_folder(store: Store) -> Path | None:
    """Where the server keeps its data, if it is on this machine and may be asked."""
    if store.replication or not store.address.startswith(("/", "localhost:", "127.", "::1:")):
        return None
    if not (found := store.run(_settings("dir", "appenddirname"))):
        return None
    # A container's folder means nothing here.
    folder = Path(str(found.get("dir")))
    return folder if os.path.isdir(folder / str(found.get("appenddirname"))) else None  # noqa: PTH112


@operation
def may_fail_replay() -> Steps[bool]:
    """`user default off`, with no rights after it, is enough. False if we may not ask."""
    try:
        answer = yield from command("ACL", "DRYRUN", "default", "HSET", keys.STATES, "id", "x")
    except (Refused, RedisAway):
        return False
    return bool(answer != b"OK")


def require_supported(server: Server) -> None:
    if server.is_cluster:
        raise cluster_refused()
    if server.version < (7, 0):
        raise InvalidInput(
            "redis_unsupported",
            f"This is Redis {'.'.join(map(str, server.version))}. Use 7.0 or newer, or Valkey.",
        )


def require_writable(store: Store, server: Server) -> None:
    # A replica may be set to take writes, and loses them at its next synchronisation.
    if server.is_replica:
        raise RedisAway(f"Redis at {store.address} {REPLICA}", code=SERVER_FAULT)
    store.run(script("backend/probe"))


def glance(steps: Steps[T]) -> Steps[T]:
    """For a report on health, which must get its answers even when no replica confirms them."""
    store = yield from locally(lambda store: store)
    if not store.replication:
        return (yield from steps)
    from dingbus.store.backend.replicated import survey

    return (yield from cast("Steps[T]", survey.glance(steps, store)))


@operation
def replicas() -> "Steps[ReplicatedBus | None]":
    """None for a single Redis."""
    if not (replication := (yield from locally(lambda store: store.replication))):
        return None
    from dingbus.store.backend.replicated import survey

    return (yield from cast("Steps[ReplicatedBus]", survey.take(replication.sentinels)))


@operation
def is_missing() -> Steps[bool]:
    """Whether this is a private bus that is still to be created."""
    return locally(lambda store: bool(store.private and not store.private.folder.exists()))


@operation
def prepare() -> Steps[None]:
    """What `up`, `import` and declaring commands do first: only they create a private bus."""
    is_fake, private = yield from locally(lambda store: (store.is_fake, store.private))
    if is_fake:
        return
    settings.name_new_home()
    if private:
        is_new = private.create()
        yield from private.starting()
        if is_new:
            logs.warning(f"created a private Redis in {private.folder}")
    require_supported((yield from describe.steps()))
