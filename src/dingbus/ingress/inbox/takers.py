"""Polls that take from one inbox wait in a queue, and only the first asks Redis.

So the one that has waited longest gets the next message, and a message does not wake them all.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from dingbus.errors import RedisAway
from dingbus.model.message import Message


class Takers:
    def __init__(self) -> None:
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def in_turn(
        self, name: str, seconds: float, take: Callable[[float], Awaitable[list[Message]]]
    ) -> list[Message]:
        """`take` is told how long it may wait."""
        deadline, queue = time.monotonic() + seconds, self._queues[name]
        if queue.locked():
            with suppress(RedisAway):  # A backlog, or an invocation that asks again, needs no turn.
                if found := await take(0):
                    return found
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                await queue.acquire()
        except TimeoutError:
            return await take(0)
        try:
            return await take(max(deadline - time.monotonic(), 0))
        finally:
            queue.release()
