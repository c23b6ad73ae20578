"""Telling the store which recipients have a poll open, so that they count as listening."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dingbus.errors import DingbusError
from dingbus.store import keys
from dingbus.store.backend.async_store import AsyncStore
from dingbus.store.inbox import waits

_SECONDS_BETWEEN_NOTES = 0.4 * keys.POLLED_MILLIS / 1000


class Listeners:
    """One write renews them all, and only a recipient that is new has one at once."""

    def __init__(self, store: AsyncStore) -> None:
        self._store = store
        self._polls: Counter[str] = Counter()  # At zero until the next renewal.
        self._unnoted: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._writer: asyncio.Task[None] | None = None

    @contextmanager
    def including(self, name: str) -> Iterator[None]:
        if name not in self._polls:
            self._note({name})
        self._polls[name] += 1
        try:
            yield
        finally:
            self._polls[name] -= 1

    def _renew(self) -> None:
        self._timer, self._polls = None, +self._polls
        if self._polls:
            self._note(set(self._polls))

    def _note(self, names: set[str]) -> None:
        loop = asyncio.get_running_loop()
        self._unnoted |= names
        self._timer = self._timer or loop.call_later(_SECONDS_BETWEEN_NOTES, self._renew)
        if not self._writer or self._writer.done():
            self._writer = loop.create_task(self._write())

    async def _write(self) -> None:
        while self._unnoted:
            names, self._unnoted = list(self._unnoted), set()
            with suppress(DingbusError):  # The next renewal tries again.
                await self._store.run(waits.note_polls.steps(names))
