"""Whether the Redis server is fit to hold a bus."""

import os
from dataclasses import dataclass
from pathlib import Path

from dingbus import logs, settings
from dingbus.errors import InvalidInput, RedisAway, Refused
from dingbus.store import keys
from dingbus.store.backend.failures import REPLICA, SERVER_FAULT, cluster_refused
from dingbus.store.backend.store import Store

# It changes neither the user's password nor whether it is on.
REPLAY_FIX = "ACL SETUSER default allkeys allcommands"
REPLAY_LOSS = (
    "the user `default` may not write, and Redis 7 replays its append-only file as that user: "
    "a restart can lose every message"
)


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


def describe(store: Store) -> Server:
    info = store.call(lambda client: client.info())
    try:
        fsync = store.call(lambda client: client.config_get("appendfsync")).get("appendfsync")
    except (Refused, RedisAway):
        fsync = None
    return Server(
        version=tuple(int(part) for part in str(info["redis_version"]).split(".")),
        is_cluster=bool(info.get("cluster_enabled")),
        eviction_policy=info.get("maxmemory_policy", "noeviction"),
        used_memory=info["used_memory"],
        max_memory=info.get("maxmemory", 0),
        append_only=bool(info.get("aof_enabled")),
        fsync=fsync,
        is_replica=info.get("role") in ("slave", "replica"),
        rewrite_has_failed=info.get("aof_last_bgrewrite_status") == "err",
    )


def local_folder(store: Store) -> Path | None:
    """Where the server keeps its data, if it is on this machine and may be asked."""
    if not store.address.startswith(("/", "localhost:", "127.", "::1:")):
        return None
    try:
        found = store.call(lambda client: client.config_get("dir", "appenddirname"))
    except (Refused, RedisAway):
        return None
    # A container's folder means nothing here.
    folder = Path(str(found.get("dir")))
    return folder if os.path.isdir(folder / str(found.get("appenddirname"))) else None  # noqa: PTH112


def may_fail_replay(store: Store) -> bool:
    """`user default off`, with no rights after it, is enough. False if we may not ask."""
    try:
        answer = store.call(
            lambda client: client.acl_dryrun("default", "HSET", keys.STATES, "id", "record")
        )
    except (Refused, RedisAway):
        return False
    return answer not in (b"OK", True)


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
    store.run("backend/probe")


def prepare(store: Store) -> None:
    """What `up`, `import` and declaring commands do first: only they create a private bus."""
    if store.is_fake:
        return
    settings.name_new_home()
    if store.private and store.private.create():
        logs.warning(f"created a private Redis in {store.private.folder}")
    require_supported(describe(store))
