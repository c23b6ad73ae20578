"""Bounding the memory for answers that carry bodies.

One token has only a few in the making or on their way. A request that waits for mail has none.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.types import ASGIApp, Receive, Scope, Send

from dingbus.errors import TryAgain
from dingbus.ingress import replies
from dingbus.store.backend.async_store import AsyncStore
from dingbus.store.backend.steps import Listen, Pause, Request, Steps

T = TypeVar("T")

MOST_OF_ONE_TOKEN = 8
_SECONDS_FOR_A_PLACE = 10


class Answers:
    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._places: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MOST_OF_ONE_TOKEN)
        )

    @contextmanager
    def begin(self, token: str, wait: float) -> Iterator["Answer"]:
        """The block ends with the answer's `reply`, or with an error."""
        deadline = time.monotonic() + wait + _SECONDS_FOR_A_PLACE
        answer = Answer(self._store, self._places[token], deadline)
        try:
            yield answer
        except BaseException:
            answer.drop()
            raise


class Answer:
    """One request's. What `gather` finds keeps its place until it is sent or dropped."""

    def __init__(self, store: AsyncStore, places: asyncio.Semaphore, deadline: float) -> None:
        self._store, self._places, self._deadline = store, places, deadline
        self._has_place = False

    async def gather(self, steps: Steps[T]) -> T:
        found = None
        try:
            await self._take_place()
            found = await self._run(steps)
            return found
        finally:
            if not found:
                self.drop()

    def drop(self) -> None:
        if self._has_place:
            self._has_place = False
            self._places.release()

    def reply(self, document: Mapping[str, Any]) -> ASGIApp:
        whole = replies.reply(200, document)

        async def respond(_: Scope, __: Receive, send: Send) -> None:
            try:
                await send(
                    {"type": "http.response.start", "status": 200, "headers": whole.raw_headers}
                )
                await send({"type": "http.response.body", "body": whole.body, "more_body": True})
                await send({"type": "http.response.body"})  # It waits until the client has read.
            finally:
                self.drop()

        return respond

    async def _run(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                if isinstance(request, Listen | Pause):
                    self.drop()
                reply, failure = None, None
                try:
                    reply = await self._store.run(_only(request))
                except Exception as error:
                    failure = error
                await self._take_place()
                request = steps.throw(failure) if failure else steps.send(reply)
        except StopIteration as done:
            result: T = done.value
            return result

    async def _take_place(self) -> None:
        if self._has_place:
            return
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                self._has_place = await self._places.acquire()
        except TimeoutError:
            raise TryAgain(
                "server_busy",
                f"This token has {MOST_OF_ONE_TOKEN} answers under way. Read those first.",
            ) from None


def _only(request: Request) -> Steps[Any]:
    return (yield request)
