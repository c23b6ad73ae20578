"""One bus, and the driver that runs operations on it in an event loop."""

import asyncio
from collections.abc import Generator
from typing import Any, Self, TypeVar, cast

import redis.asyncio

from dingbus.errors import InvalidInput
from dingbus.store.backend import exchanges, redis_py
from dingbus.store.backend.async_connections import AsyncConnections
from dingbus.store.backend.async_listeners import AsyncListeners
from dingbus.store.backend.async_together import AsyncTogether
from dingbus.store.backend.exchanges import Exchange, Peer
from dingbus.store.backend.failures import Failure, TimedOut
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.steps import Listen, Local, Pause, Request, Script
from dingbus.store.backend.store import SECONDS_TO_ANSWER, Store

T = TypeVar("T")

# Writes that reach Redis together share an fsync. More tasks than this take turns.
_EXCHANGES_AT_ONCE = 64


class AsyncStore:
    """For the tasks of one loop at a time, any of which may be cancelled at any point."""

    def __init__(
        self,
        target: str | redis.asyncio.Redis,
        *,
        timeout: float = SECONDS_TO_ANSWER,
        private: PrivateServer | None = None,
    ) -> None:
        if not isinstance(target, str | redis.asyncio.Redis):
            raise InvalidInput(
                "invalid_input",
                "AsyncBus takes a URL or a client of redis.asyncio, such as "
                "fakeredis.FakeAsyncRedis(). A client that blocks is for Bus.",
            )
        self.private = private
        self.replication = exchanges.replication_for(target, timeout)
        self._servers: dict[Peer | None, _Server] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._longest_block = timeout / 2
        if self.replication:
            self.address, self.is_fake = self.replication.url.address, False
        else:
            self._servers[None] = only = _Server(target, timeout)
            self.address, self.is_fake = only.connections.address, only.connections.is_fake
            self._longest_block = only.shortest_timeout / 2

    @classmethod
    def beside(cls, store: Store, *, timeout: float = SECONDS_TO_ANSWER) -> Self:
        """The same bus as one that was opened by its URL."""
        return cls(str(store.url), timeout=timeout, private=store.private)

    async def run(self, steps: Generator[Request | Exchange, Any, T]) -> T:
        try:
            request = next(steps)
            while True:
                try:
                    reply = await self._perform(request)
                except Exception as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(reply)
        except StopIteration as done:
            result: T = done.value
            return result

    async def close(self) -> None:
        self._join_loop()
        await self._listeners.close()
        await self._together.finish()
        for server in list(self._servers.values()):
            await server.connections.hang_up()

    async def _perform(self, request: Request | Exchange) -> Any:
        if isinstance(request, Exchange):
            return await self._exchange(request)
        if isinstance(request, Pause):
            return await asyncio.sleep(request.seconds)
        if isinstance(request, Listen):
            self._join_loop()
            return await self._listeners.wait(request)
        if isinstance(request, Local):
            store = cast(Store, _ForLocalWork(self))
            if request.is_slow:
                return await asyncio.to_thread(request.work, store)
            return request.work(store)
        if isinstance(request, Script) and request.together:
            self._join_loop()
            return await self._together.reply_to(request, request.together)
        return await self.run(exchanges.carry_out(request, self))

    async def _exchange(self, request: Exchange) -> list[Any]:
        self._join_loop()
        if (peer := request.peer) and peer not in self._servers:
            self._servers[peer] = _Server(*peer)
        return await self._servers[peer].exchange(request)

    def _join_loop(self) -> None:
        """A bus at a module's top level outlives each `asyncio.run`."""
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop = loop
            self._listeners = AsyncListeners(self.run, self._longest_block)
            self._together = AsyncTogether(self.run)
            for server in self._servers.values():
                server.start_afresh()


class _Server:
    """The way to one server."""

    def __init__(self, target: str | redis.asyncio.Redis, timeout: float) -> None:
        if isinstance(target, str):
            target = redis_py.connect(target, None, redis.asyncio.Redis)
        own_timeout = target.connection_pool.connection_kwargs.get("socket_timeout")
        self.shortest_timeout: float = min(timeout, own_timeout or timeout)
        self.connections = AsyncConnections(target, self.shortest_timeout)
        self._time_out: TimedOut | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        self._turns = asyncio.Semaphore(_EXCHANGES_AT_ONCE)
        self.connections.forget()

    async def exchange(self, request: Exchange) -> list[Any]:
        earlier = self._time_out
        async with self._turns:
            if self._time_out is not earlier:  # Else each that waited would pay one of its own.
                raise TimedOut(str(self._time_out))
            try:
                return await self.connections.exchange(request.commands, request.meanwhile)
            except Failure as failure:
                if isinstance(failure, TimedOut):
                    self._time_out = failure
                if failure.spoils_connections:
                    await self.connections.hang_up()
                raise


class _ForLocalWork:
    """What local work needs of a `Store`. From its thread, it reaches Redis through the loop."""

    def __init__(self, store: AsyncStore) -> None:
        self.address, self.private, self.is_fake = store.address, store.private, store.is_fake
        self.replication = store.replication
        self._store, self._loop = store, asyncio.get_running_loop()

    def run(self, steps: Generator[Request | Exchange, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(self._store.run(steps), self._loop).result()
