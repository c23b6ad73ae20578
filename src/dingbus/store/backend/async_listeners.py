"""Lets any number of tasks wait for signals, on one connection for each stream."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from dingbus.store.backend import listen
from dingbus.store.backend.listen import Signals
from dingbus.store.backend.steps import Listen, Steps


@dataclass
class _Reader:
    position: bytes
    waiting: dict[bytes, set[asyncio.Future[bool]]] = field(default_factory=dict)
    task: asyncio.Task[None] = field(init=False)


class AsyncListeners:
    """For one loop. A task that is cancelled while it waits leaves the connection as it is."""

    def __init__(
        self, run: Callable[[Steps[Signals]], Awaitable[Signals]], longest_block: float
    ) -> None:
        self._run, self._longest_block = run, longest_block
        self._readers: dict[bytes, _Reader] = {}

    async def wait(self, request: Listen) -> bool:
        loop = asyncio.get_running_loop()
        if (reader := self._readers.get(request.stream)) is None:
            reader = self._readers[request.stream] = _Reader(request.after)
            reader.task = loop.create_task(self._read(request.stream, reader))
        woken = loop.create_future()
        reader.waiting.setdefault(request.topic, set()).add(woken)
        timer = loop.call_later(request.seconds, _wake, woken, False)
        try:
            if reader.position != request.after:  # It may have passed this one's signal.
                missed = await self._run(listen.read(request.stream, request.after))
                if missed.concern(request.topic):
                    return True
            return bool(await woken)
        finally:
            timer.cancel()
            if woken.done() and not woken.cancelled():
                woken.exception()  # Or asyncio reports it as overlooked.
            reader.waiting[request.topic].remove(woken)
            if not reader.waiting[request.topic]:
                del reader.waiting[request.topic]

    async def close(self) -> None:
        tasks = [reader.task for reader in self._readers.values()]
        self._readers.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, stream: bytes, reader: _Reader) -> None:
        failure = None
        try:
            while reader.waiting:
                signals = await self._run(listen.read(stream, reader.position, self._longest_block))
                reader.position = signals.last
                for topic in filter(signals.concern, reader.waiting):
                    for woken in reader.waiting[topic]:
                        _wake(woken, True)
                await asyncio.sleep(0)  # Those who were woken leave.
        except Exception as error:
            failure = error
        finally:
            if self._readers.get(stream) is reader:
                del self._readers[stream]
            for woken in set().union(*reader.waiting.values()):
                _wake(woken, failure or False)


def _wake(woken: asyncio.Future[bool], outcome: bool | Exception) -> None:
    if woken.done():
        return
    if isinstance(outcome, Exception):
        woken.set_exception(outcome)
    else:
        woken.set_result(outcome)
