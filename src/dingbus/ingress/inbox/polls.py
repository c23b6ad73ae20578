"""The requests that are waiting: how many there may be, and what ends one early."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from dingbus.errors import DingbusError, TryAgain
from dingbus.runtime.processes import allow_open_files
from dingbus.store.backend.steps import Listen, Pause, Request, Steps, relayed

T = TypeVar("T")

MOST_OPEN, MOST_OF_ONE_TOKEN = 4_000, 2_000
# Polls must leave the server the files that webhooks and Redis need.
_SPARE_FILES = 256


class Poll:
    """One request. It is cut off only where it waits, so what it has taken can be given back."""

    def __init__(self, token: str, recheck: Callable[[], object]) -> None:
        self.token, self.recheck = token, recheck
        self.is_lost = False  # Nobody is to get its answer.
        self.refusal: DingbusError | None = None
        self.task: asyncio.Task[Any] | None = None
        self._is_waiting, self._is_ended = True, False

    def lose(self, refusal: DingbusError | None = None) -> None:
        self.is_lost, self.refusal = True, self.refusal or refusal
        self.end()

    def end(self) -> None:
        self._is_ended = True
        if self.task and self._is_waiting:
            self.task.cancel()

    def watching(self, steps: Steps[T]) -> Steps[T]:
        try:
            result = yield from relayed(steps, self._pass_on)
        except DingbusError:
            self._begin_waiting()
            raise
        if not result:
            self._begin_waiting()  # It has nothing to lose.
        return result

    def _pass_on(self, request: Request) -> Steps[Any]:
        self._is_waiting = False
        if isinstance(request, Listen | Pause):
            self._begin_waiting()
        return (yield request)

    def _begin_waiting(self) -> None:
        self._is_waiting = True
        if self._is_ended:
            raise asyncio.CancelledError


class OpenPolls:
    def __init__(self) -> None:
        self._most = min(MOST_OPEN, allow_open_files(2 * MOST_OPEN) - _SPARE_FILES)
        self._open: set[Poll] = set()
        self._of_token: Counter[str] = Counter()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_stopping = False

    async def hold(
        self,
        poll: Poll,
        work: Callable[[], Coroutine[Any, Any, T]],
        hang_up: Callable[[], Awaitable[object]],
    ) -> T | None:
        """What `work` returns, or None if the poll was cut off. `hang_up` awaits the client's."""
        if len(self._open) >= self._most or self._of_token[poll.token] >= MOST_OF_ONE_TOKEN:
            raise TryAgain(
                "too_many_polls",
                f"The server keeps {self._most:,} polls open, and {MOST_OF_ONE_TOKEN:,} for one "
                "token. Close some, or use one that takes more messages.",
            )
        if self._is_stopping:  # Its body was still arriving.
            return None
        self._loop = asyncio.get_running_loop()
        poll.recheck()  # From here on, `recheck_soon` reaches it.
        self._open.add(poll)
        self._of_token[poll.token] += 1
        poll.task = task = asyncio.create_task(work())
        gone = asyncio.ensure_future(hang_up())
        gone.add_done_callback(lambda _: None if gone.cancelled() else poll.lose())
        try:
            await asyncio.wait([task])
        finally:
            gone.cancel()
            self._open.remove(poll)
            self._of_token[poll.token] -= 1
        return None if task.cancelled() else task.result()

    def recheck_soon(self) -> None:
        """From any thread, once the tokens have changed."""
        if self._loop:
            with suppress(RuntimeError):  # The server has stopped.
                self._loop.call_soon_threadsafe(self._recheck)

    def end_all(self) -> None:
        self._is_stopping = True
        for poll in self._open:
            poll.end()

    def _recheck(self) -> None:
        for poll in self._open:
            try:
                poll.recheck()
            except DingbusError as refusal:
                poll.lose(refusal)
