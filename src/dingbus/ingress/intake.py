"""Where the server's requests meet the gate, or the spool when the gate cannot take them.

One thread does all the writing. The requests that arrive during one round trip share the next,
and with it one fsync, whether Redis's or the spool's.
"""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import TypeVar

from dingbus import logs
from dingbus.errors import DingbusError, RedisAway, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.model.names import POSTMASTER
from dingbus.spool.outcome import Outcome
from dingbus.spool.spool import Spool
from dingbus.store.backend.store import Store, connect
from dingbus.store.gate import gate
from dingbus.store.recipients.directory import Directory

T = TypeVar("T")

# Slack waits 3 s for an answer, so a Redis that is slower than this counts as away.
_SECONDS_TO_ANSWER = 2
_SECONDS_TO_CATCH_UP = 0.25
_BEHIND = "Earlier events for this recipient are still in the spool, and this one follows them."


@dataclass(slots=True)
class _Item:
    envelope: ValidEnvelope
    attended: bool  # Its producer reads refusals, and can act on them.
    outcome: Outcome | None = None

    @property
    def recipient(self) -> str:
        return self.envelope["recipient"].lower()


_Job = tuple[list[_Item], asyncio.Future[None]]


class Intake:
    def __init__(self, store: Store, spool: Spool) -> None:
        self._store, self._spool = store, spool
        self._impatient = Store(connect(str(store.url), timeout=_SECONDS_TO_ANSWER))
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        # While this is set no request waits for Redis; only `drain` looks for its return.
        self._outage: DingbusError | None = None
        threading.Thread(target=self._work, daemon=True).start()

    async def submit(self, envelopes: Sequence[ValidEnvelope], *, attended: bool) -> list[Outcome]:
        """An outcome for each envelope. Unless attended, all but a TryAgain are on disk."""
        items = [_Item(envelope, attended) for envelope in envelopes]
        if items:
            done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._jobs.put((items, done))
            await done
        return [item.outcome or _not_stored() for item in items]

    def ask(self, question: Callable[[Store], T]) -> T | None:
        """For what a request can do without: None if Redis is away or refuses. It may block."""
        try:
            return None if self._outage else question(self._impatient)
        except RedisAway as error:
            self._outage = error
        except DingbusError:
            pass
        return None

    def drain(self) -> None:
        """To be called again and again, from a thread that may wait for Redis."""
        if self._outage:
            Directory(self._store).find(POSTMASTER)  # Any script tells whether the bus is usable.
            self._outage = None
        while count := self._spool.drain(self._store, seconds=1):
            logs.info("drained", envelopes=count)

    def _work(self) -> None:
        while True:
            self._finish(self._next_jobs())

    def _next_jobs(self) -> list[_Job]:
        jobs = [self._jobs.get()]
        with suppress(Empty):
            while True:
                jobs.append(self._jobs.get_nowait())
        return jobs

    def _finish(self, jobs: list[_Job]) -> None:
        try:
            self._settle([item for items, _ in jobs for item in items])
        except Exception as error:  # These requests get a 503; the thread must serve the next.
            logs.warning("intake failed", error=repr(error))
        futures = [done for _, done in jobs]
        with suppress(RuntimeError):  # The server has stopped.
            futures[0].get_loop().call_soon_threadsafe(_wake, futures)

    def _settle(self, items: list[_Item]) -> None:
        waiting = self._still_waiting({item.recipient for item in items})
        # Behind a recipient that takes nothing, a producer that listens is better told so.
        direct = [
            item
            for item in items
            if item.recipient not in waiting or (item.attended and waiting[item.recipient])
        ]
        if direct and not self._outage:
            self._admit(direct)
        groups: dict[tuple[str, bool, str], list[_Item]] = {}
        for item in items:
            if reason := self._reason_to_spool(item):
                unwanted = bool(item.outcome or waiting.get(item.recipient))
                groups.setdefault((item.recipient, unwanted, reason), []).append(item)
        for (_, unwanted, reason), group in groups.items():
            self._put(group, reason, unwanted=unwanted)

    def _still_waiting(self, recipients: set[str]) -> dict[str, bool]:
        """Those with envelopes in the spool, and whether each is stalled.

        Draining here, between two batches, is what lets a busy server leave the spool behind.
        """
        waiting = self._spool.waiting_for(recipients)
        if self._outage or all(waiting.values()):
            return waiting
        with suppress(DingbusError):  # Any other trouble is for `drain` to meet and log.
            try:
                self._spool.drain(self._impatient, seconds=_SECONDS_TO_CATCH_UP)
            except RedisAway as error:
                self._outage = error
        return self._spool.waiting_for(recipients)

    def _admit(self, items: list[_Item]) -> None:
        try:
            outcomes = gate.accept_each(self._impatient, [item.envelope for item in items])
        except DingbusError as error:
            self._outage = error
            return
        for item, outcome in zip(items, outcomes, strict=True):
            item.outcome = outcome
            if not (item.attended or isinstance(outcome, Receipt | TryAgain)):
                try:
                    self._spool.keep_refused(self._impatient, item.envelope, outcome, limited=True)
                except DingbusError as error:
                    item.outcome = TryAgain(error.code, error.message)

    def _reason_to_spool(self, item: _Item) -> str | None:
        if item.outcome is None:
            return "Redis is away; this follows when it returns." if self._outage else _BEHIND
        if isinstance(item.outcome, TryAgain) and not item.attended:
            return item.outcome.message
        return None

    def _put(self, items: list[_Item], reason: str, *, unwanted: bool) -> None:
        outcomes: list[Outcome]
        try:
            outcomes = [*self._spool.put([i.envelope for i in items], reason, unwanted=unwanted)]
        except DingbusError as error:
            outcomes = [error] * len(items)
        for item, outcome in zip(items, outcomes, strict=True):
            item.outcome = outcome


def _wake(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def _not_stored() -> TryAgain:
    return TryAgain("not_stored", "The server failed before it stored this. See its log.")
