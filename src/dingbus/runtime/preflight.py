"""What must hold of Redis before a role starts."""

from dingbus import logs
from dingbus.errors import InvalidInput, RedisAway
from dingbus.model.names import POSTMASTER
from dingbus.runtime import signals
from dingbus.store.backend import server
from dingbus.store.backend.steps import command
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory


def await_fit_server(store: Store, *, allow_eviction: bool) -> None:
    """Wait for Redis, however long, and refuse one that would break the promises."""
    signals.watch_for_stop()
    outage = logs.Outage("start")
    while not signals.is_stopping():
        try:
            check_server(store, allow_eviction=allow_eviction)
            return
        except RedisAway as error:
            outage.seen(error)
            signals.pause(0.5)


def check_server(store: Store, *, allow_eviction: bool) -> None:
    found = server.describe(store)
    server.require_supported(found)
    server.require_writable(store, found)
    directory.find(store, POSTMASTER)  # Any script refuses a newer format.
    store.run(command("EXISTS", "rq:workers"))  # The client user is refused here.
    if found.may_evict and not allow_eviction:
        raise InvalidInput(
            "redis_may_evict",
            f"This Redis has maxmemory-policy {found.eviction_policy}, so it may silently drop "
            "messages and receipts. Set it to noeviction, or accept that with --allow-eviction.",
        )
    if found.possible_loss:
        logs.warning(found.possible_loss, fix="set appendonly yes and appendfsync always")
    if server.may_fail_replay(store):
        logs.warning(server.REPLAY_LOSS, fix=server.REPLAY_FIX)
