"""Sends as one the scripts that several tasks ask for in the same turn of the loop."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from dingbus.store.backend.steps import Script, Steps, Together

_MOST_AS_ONE = 250

_Group = list[tuple[Script, asyncio.Future[Any]]]


class AsyncTogether:
    """No script waits for another's reply, so each is answered or times out as soon as before."""

    def __init__(self, run: Callable[[Steps[Any]], Awaitable[Any]]) -> None:
        self._run = run
        self._under_way = 0
        self._gathering: dict[Together, _Group] = {}
        self._sending: set[asyncio.Task[None]] = set()

    async def reply_to(self, script: Script, together: Together) -> Any:
        self._under_way += 1
        try:
            if self._under_way == 1:  # A lone one is spared the task.
                return (await self._run(together([script])))[0]
            group = self._gathering.get(together)
            if group is None or len(group) == _MOST_AS_ONE:
                group = self._gathering[together] = []
                self._sending.add(task := asyncio.create_task(self._send(together, group)))
                task.add_done_callback(partial(self._end, together, group))
            group.append((script, reply := asyncio.get_running_loop().create_future()))
            return await reply
        finally:
            self._under_way -= 1

    async def finish(self) -> None:
        """Those that were sent go on even if every task that asked is cancelled."""
        if self._sending:
            await asyncio.wait(self._sending)

    async def _send(self, together: Together, group: _Group) -> None:
        self._close(together, group)
        wanted = [(script, reply) for script, reply in group if not reply.done()]
        try:
            answers = await self._run(together([script for script, _ in wanted]))
        except Exception as error:
            for _, reply in wanted:
                if not reply.done():
                    reply.set_exception(error)
            return
        for (_, reply), answer in zip(wanted, answers, strict=True):
            if not reply.done():
                reply.set_result(answer)

    def _close(self, together: Together, group: _Group) -> None:
        if self._gathering.get(together) is group:
            del self._gathering[together]

    def _end(self, together: Together, group: _Group, task: asyncio.Task[None]) -> None:
        """If the task itself was cancelled, even before it began, nobody is left waiting."""
        self._sending.discard(task)
        self._close(together, group)
        for _, reply in group:
            if not reply.done():
                reply.cancel()
