"""Connections through `redis.asyncio`."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

import hiredis
import redis.asyncio

from dingbus.store.backend import redis_py
from dingbus.store.backend.failures import TimedOut
from dingbus.store.backend.steps import Word

_SLOWEST_BYTES_A_SECOND = 2**20


class AsyncConnections:
    """The client's pool only makes them: a task that is cancelled inside that pool leaks one."""

    def __init__(self, client: redis.asyncio.Redis, timeout: float) -> None:
        redis_py.warn_if_from_sentinel(client)
        self._make: Callable[[], Any] = client.connection_pool.make_connection
        self.address, self.is_fake = redis_py.address_of(client), redis_py.is_fake(client)
        self._timeout = timeout
        self._idle: list[Any] = []

    async def exchange(
        self, commands: Sequence[Sequence[Word]], meanwhile: Callable[[], object] | None = None
    ) -> list[Any]:
        """A connection is reused only after all its replies were read, so none can go astray."""
        packed = [hiredis.pack_command(tuple(each)) for each in commands]  # type: ignore[arg-type]
        connection = self._idle.pop() if self._idle else self._make()
        # With a time-out, redis-py uses `wait_for`, which can swallow a cancellation.
        connection.socket_timeout = None
        seconds = self._timeout + sum(map(len, packed)) / _SLOWEST_BYTES_A_SECOND
        try:
            async with asyncio.timeout(seconds):
                with redis_py.translated():
                    await connection.send_packed_command(packed, check_health=False)
                if meanwhile:
                    meanwhile()
                with redis_py.translated():
                    read = connection.read_response
                    replies = [await read(disable_decoding=True) for _ in packed]
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if isinstance(error, TimeoutError):
                raise TimedOut("it does not answer") from None
            raise
        self._idle.append(connection)
        return list(map(redis_py.flat, replies))

    async def hang_up(self) -> None:
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    def forget(self) -> None:
        """Those of a loop that has ended can no longer be closed."""
        self._idle = []
