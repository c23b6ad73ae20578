"""Where the server's requests meet the gate, or the spool when the gate cannot take them.

One thread does all the writing. The requests that arrive during one round trip share the next,
and with it one fsync, whether Redis's or the spool's.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

from dingbus import logs
from dingbus.errors import DingbusError, RedisAway, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.names import POSTMASTER
from dingbus.spool.outcome import Outcome
from dingbus.spool.submitter import Entry, Policy, Submitter
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory

T = TypeVar("T")

# Slack waits 3 s for an answer, so a Redis that is slower than this counts as away.
_SECONDS_TO_ANSWER = 2
_POLICY = Policy(spools=True, queues_after=0.25, patience=0, watches=True)

_Job = tuple[list[Entry], asyncio.Future[list[Outcome]]]


class Intake:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._impatient = Store.open(store.url, timeout=_SECONDS_TO_ANSWER)
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        # During an outage no request waits for Redis; only `drain` looks for its return.
        self._submitter = Submitter(_POLICY)
        threading.Thread(target=self._work, daemon=True).start()

    async def submit(self, envelopes: Sequence[ValidEnvelope], *, attended: bool) -> list[Outcome]:
        """An outcome for each envelope. Unless attended, all but a TryAgain are on disk."""
        if not envelopes:
            return []
        done: asyncio.Future[list[Outcome]] = asyncio.get_running_loop().create_future()
        self._jobs.put(([(envelope, attended) for envelope in envelopes], done))
        return await done

    def ask(self, question: Callable[[Store], T]) -> T | None:
        """For what a request can do without: None if Redis is away or refuses. It may block."""
        try:
            return None if self._submitter.outage else question(self._impatient)
        except RedisAway as error:
            self._submitter.outage = error
        except DingbusError:
            pass
        return None

    def drain(self) -> None:
        """To be called again and again, from a thread that may wait for Redis."""
        if self._submitter.outage:
            directory.find(self._store, POSTMASTER)  # Any script tells whether the bus is usable.
            self._submitter.outage = None
        while count := self._submitter.spool.drain(self._store, seconds=1):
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
        entries = [entry for own, _ in jobs for entry in own]
        try:
            outcomes = self._impatient.run(self._submitter.submit(entries))
        except Exception as error:  # These requests get a 503; the thread must serve the next.
            logs.warning("intake failed", error=repr(error))
            cause = "The server failed before it stored this. See its log."
            outcomes = [TryAgain("not_stored", cause)] * len(entries)
        with suppress(RuntimeError):  # The server has stopped.
            jobs[0][1].get_loop().call_soon_threadsafe(_answer, jobs, iter(outcomes))


def _answer(jobs: list[_Job], outcomes: Iterator[Outcome]) -> None:
    for entries, future in jobs:
        own = list(islice(outcomes, len(entries)))
        if not future.done():
            future.set_result(own)
