"""`Bus` for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from dingbus.bus import Bus
from dingbus.model.message import Message
from dingbus.model.selection import Filters
from dingbus.model.times import Duration
from dingbus.operations import finding
from dingbus.operations.consumer import Consumer
from dingbus.spool.submitter import Policy, Submitter
from dingbus.store.backend.async_store import AsyncStore
from dingbus.store.backend.steps import next_page
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    import redis.asyncio

T = TypeVar("T")
P = ParamSpec("P")


def _awaited(
    method: Callable[Concatenate[Bus, P], T],
) -> Callable[Concatenate["AsyncBus", P], Coroutine[Any, Any, T]]:
    """A method of `Bus` returns what its store's `run` returns, which here is a coroutine."""
    borrowed: Callable[..., Any] = method

    @wraps(method, assigned=("__name__", "__doc__", "__annotations__"))
    async def run(self: "AsyncBus", /, *arguments: P.args, **options: P.kwargs) -> T:
        result: T = await borrowed(self, *arguments, **options)
        return result

    run.__qualname__ = f"AsyncBus.{run.__name__}"
    return run


class AsyncBus:
    """The methods of `Bus`, awaited. A client of your own is one of `redis.asyncio`.

    It connects on first use, and may be shared between the tasks of one loop.
    """

    def __init__(self, url_or_client: "str | redis.asyncio.Redis | None" = None, /) -> None:
        if url_or_client is None or isinstance(url_or_client, str):
            self._store = AsyncStore.beside(Store.open(url_or_client))
        else:
            self._store = AsyncStore(url_or_client)
        self._submitter = Submitter(Policy(spools=True))
        self._consumers: set[Consumer] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        # A loop that was left with `break` is wound up only later, when the program may be gone.
        for consumer in [each for each in self._consumers if each.held]:
            await self._store.run(consumer.let_go())
        await self._store.close()

    async def consume(
        self, recipient: str, *, lease: Duration = "1m", wait: Duration | None = None
    ) -> AsyncGenerator[Message, None]:
        """As `Bus.consume`, for `async for`."""
        consumer, run = Consumer(recipient, lease, wait), self._store.run

        async def keep_renewing() -> None:
            while True:
                await asyncio.sleep(consumer.seconds_between_renewals)
                await run(consumer.renew())

        renewing = asyncio.create_task(keep_renewing())
        self._consumers.add(consumer)
        try:
            while message := await run(consumer.take()):
                yield message
                await run(consumer.let_go())
        finally:
            renewing.cancel()
            await run(consumer.let_go())
            self._consumers.discard(consumer)

    async def tail(
        self,
        recipient: str | None = None,
        *,
        since: Duration | datetime | None = None,
        source: str | None = None,
        group: str | None = None,
        grep: str | None = None,
    ) -> AsyncIterator[Message]:
        """Each message that comes once the loop has begun, without its body, for ever."""
        pages = finding.tail.pages(
            recipient, Filters(since=since, source=source, group=group, grep=grep)
        )
        while (page := await self._store.run(next_page(pages))) is not None:
            for message in page:
                yield message

    emit = _awaited(Bus.emit)
    emit_many = _awaited(Bus.emit_many)
    send = _awaited(Bus.send)
    reply = _awaited(Bus.reply)
    ls = _awaited(Bus.ls)
    replay = _awaited(Bus.replay)
    read = _awaited(Bus.read)
    archive = _awaited(Bus.archive)
    done = _awaited(Bus.done)
    fail = _awaited(Bus.fail)
    result = _awaited(Bus.result)
    withdraw = _awaited(Bus.withdraw)
    retry = _awaited(Bus.retry)
    retry_failed = _awaited(Bus.retry_failed)
    approve = _awaited(Bus.approve)
    decline = _awaited(Bus.decline)
    thread = _awaited(Bus.thread)
    trace = _awaited(Bus.trace)
    purge = _awaited(Bus.purge)
    wait = _awaited(Bus.wait)
    next = _awaited(Bus.next)
    extend = _awaited(Bus.extend)
    release = _awaited(Bus.release)
    subscribe = _awaited(Bus.subscribe)
    subscriptions = _awaited(Bus.subscriptions)
    unsubscribe = _awaited(Bus.unsubscribe)
    add_recipient = _awaited(Bus.add_recipient)
    wakes = _awaited(Bus.wakes)
    pause = _awaited(Bus.pause)
    resume = _awaited(Bus.resume)
    retire = _awaited(Bus.retire)
    restore = _awaited(Bus.restore)
    add_source = _awaited(Bus.add_source)
    add_expectation = _awaited(Bus.add_expectation)
    expectations = _awaited(Bus.expectations)
    remove_expectation = _awaited(Bus.remove_expectation)
    status = _awaited(Bus.status)
