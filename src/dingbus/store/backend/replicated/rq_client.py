"""A redis-py client that follows the primary. RQ's jobs are only hints, so they need no rule."""

from collections.abc import Callable
from typing import Any

import redis

from dingbus.errors import DingbusError
from dingbus.store.backend import redis_py
from dingbus.store.backend.replicated.url import SentinelUrl, address_of


class _FollowingPool(redis.ConnectionPool):
    """redis-py's own pool for Sentinel stays with a deposed primary until that refuses a write."""

    find_primary: Callable[[], str]

    def ensure_connection(self, connection: Any) -> None:
        try:
            primary = self.find_primary()
        except DingbusError as error:
            raise redis.ConnectionError(error.message) from None
        if address_of(connection.host, connection.port) != primary:
            connection.disconnect()
            host, _, port = primary.rpartition(":")
            connection.host, connection.port = host.strip("[]"), int(port)
        super().ensure_connection(connection)


def connect(url: SentinelUrl, find_primary: Callable[[], str], timeout: float) -> redis.Redis:
    like = redis_py.connect(url.of_server("localhost"), timeout, redis.Redis).connection_pool
    pool = _FollowingPool(like.connection_class, like.max_connections, **like.connection_kwargs)
    pool.find_primary = find_primary
    return redis.Redis.from_pool(pool)
