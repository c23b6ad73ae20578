"""What the worker role consists of on one host."""

from functools import partial

from dingbus import logs
from dingbus.errors import InvalidInput, RedisAway
from dingbus.store import presence, server, upkeep
from dingbus.store.connection import Store
from dingbus.workers import doorbell, lifetime
from dingbus.workers.supervisor import Child, Chore


def children(store: Store, host: str, concurrency: int) -> list[Child]:
    is_ready = partial(presence.is_alive, store, "worker", host)
    return [Child("worker", "dingbus.workers", is_ready=is_ready) for _ in range(concurrency)]


def chores(store: Store, host: str) -> list[Chore]:
    return [
        Chore("doorbell", partial(doorbell.ring_if_due, store, host)),
        Chore("upkeep", partial(upkeep.settle, store)),
    ]


def await_fit_server(store: Store, *, allow_eviction: bool) -> None:
    """Wait for Redis, however long, and refuse one that would break the promises."""
    lifetime.watch_for_stop()
    trouble = logs.Trouble("start")
    while not lifetime.is_stopping():
        try:
            check_server(store, allow_eviction=allow_eviction)
            return
        except RedisAway as error:
            trouble.seen(error)
            lifetime.pause(0.5)


def check_server(store: Store, *, allow_eviction: bool) -> None:
    found = server.describe(store)
    server.require_supported(found)
    store.run("recipients", "postmaster")  # Any script refuses a newer format.
    if found.may_evict and not allow_eviction:
        raise InvalidInput(
            "redis_may_evict",
            f"This Redis has maxmemory-policy {found.eviction_policy}, so it may silently drop "
            "messages and receipts. Set it to noeviction, or accept that with --allow-eviction.",
        )
    if found.possible_loss:
        logs.warning(found.possible_loss, fix="set appendonly yes and appendfsync always")
