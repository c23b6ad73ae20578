"""One run: load, faults, and the history of both."""

import json
import math
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from typing import BinaryIO

from chaos import checker, doctor, faults
from chaos.cluster import HOSTS, ROLES, Cluster
from chaos.history import (
    BACKLOG,
    CLOCK_PREFIX,
    CRASHER,
    DIGEST,
    WIDE,
    Ding,
    Event,
    Fault,
    History,
    Stalled,
    Stored,
)
from chaos.producers import Producer, Program, Webhook
from dingbus import Bus, Message, Refused

_SHARE_BY_WEBHOOK = 0.1
# A sender posts one at a time, so with more its own backlog would be the longest recovery.
_MOST_WEBHOOKS_A_SECOND = 16
_SECONDS_TO_GIVE_UP = 120


class Handlers:
    """Follows what the handlers write down."""

    def __init__(self, file: BinaryIO, streams: Sequence[tuple[str, str]]) -> None:
        self.dings: list[Ding] = []
        self._file = file
        self._unfinished_line = b""
        self._newest = dict.fromkeys(streams, 0.0)
        self._lock = threading.Lock()

    def wait_past(self, moments: Mapping[tuple[str, str], float]) -> None:
        """Until each stream has had a DING for an event due at its moment, or later."""
        deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
        self.read()
        while behind := [key for key, moment in moments.items() if self._newest[key] < moment]:
            if time.monotonic() > deadline:
                raise Stalled(f"no new DING after {_SECONDS_TO_GIVE_UP} s for {behind}")
            time.sleep(0.1)
            self.read()

    def wait_for_flow(self, recipients: Sequence[str], since: float) -> None:
        self.wait_past({key: since for key in self._newest if key[0] in recipients})

    def wait_for_each(self, events: Sequence[Message]) -> None:
        """For a recipient whose last event need not be the last to have its DING."""
        left, seen = set(map(checker.identity, events)), 0
        deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
        while left:
            self.read()
            before, fresh, seen = len(left), self.dings[seen:], len(self.dings)
            left.difference_update(map(checker.identity, fresh))
            if len(left) < before:
                deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
            if time.monotonic() > deadline:
                raise Stalled(f"no DING after {_SECONDS_TO_GIVE_UP} s for {len(left)} events")
            time.sleep(0.2)

    def read(self) -> None:
        with self._lock:
            *lines, self._unfinished_line = (self._unfinished_line + self._file.read()).split(b"\n")
            for line in lines:
                self.dings.append(ding := Ding(*json.loads(line)))
                if (key := checker.stream(ding)) in self._newest:
                    self._newest[key] = max(self._newest[key], checker.due_of(ding))


def run(
    starting: AbstractContextManager[Cluster],
    plan: Sequence[faults.Phase],
    *,
    events: int,
    rate: float,
    backlog: int,
    seed: int,
) -> History:
    """Go on until the plan is through and at least `events` have been accepted."""
    history, began = History(), time.time()
    with (
        starting as hosts,
        hosts.dings.open("rb") as file,
        doctor.watching(hosts.client_url, history.reported),
    ):
        first_slot = math.ceil(time.time())
        producers = list(_producers(hosts, rate, backlog, seed))
        digest = Program(DIGEST, 1, seed, hosts.client_url, backlog)
        clocks = [(host, CLOCK_PREFIX + host) for host in HOSTS]
        handlers = Handlers(file, [*map(checker.stream, producers), *clocks])
        try:
            _load_and_strike(hosts, [*producers, digest], handlers, plan, events, history.faults)
            last_slot = math.ceil(time.time())
            handlers.wait_past({checker.stream(each): each.events[-1].due for each in producers})
            handlers.wait_past(dict.fromkeys(clocks, last_slot))
            with Bus(hosts.client_url) as bus:
                handlers.wait_for_each(bus.ls(WIDE))
        except Stalled as error:
            print(error, file=sys.stderr)
            last_slot = math.floor(time.time())
        history.left_out = _left_out_of_digests(hosts, digest)
        # The sources still run, so read the DINGs first: each must be in an inbox afterwards.
        handlers.read()
        history.dings = handlers.dings
        history.inboxes = _inboxes(hosts)
        history.events = [event for each in producers for event in each.events]
        for slot in range(math.floor(began), math.ceil(time.time()) + 1):
            event_id = f"{datetime.fromtimestamp(slot, UTC):%Y-%m-%dT%H:%M:%SZ}"
            is_promised = first_slot <= slot <= last_slot
            history.events += [Event(*clock, event_id, slot, is_promised, []) for clock in clocks]
    return history


def _producers(hosts: Cluster, rate: float, backlog: int, seed: int) -> Iterator[Producer]:
    by_webhook = min(rate * _SHARE_BY_WEBHOOK, _MOST_WEBHOOKS_A_SECOND)
    for host in HOSTS:
        yield Program(host, (rate - by_webhook) / len(HOSTS), seed, hosts.client_url)
    for host, port in hosts.http_ports.items():
        yield Webhook(host, by_webhook / len(hosts.http_ports), seed, port, hosts.token)
    yield Program(BACKLOG, 1, seed, hosts.client_url, backlog)
    yield Program(CRASHER, 1, seed, hosts.client_url)
    yield Program(WIDE, 10, seed, hosts.client_url)


def _load_and_strike(
    hosts: Cluster,
    producers: Sequence[Producer],
    handlers: Handlers,
    plan: Sequence[faults.Phase],
    events: int,
    done: list[Fault],
) -> None:
    stop = threading.Event()

    def accepted() -> int:
        return sum(len(each.events) for each in producers if each.recipient in HOSTS)

    def strike(lane: Sequence[faults.AnyPlanned]) -> None:
        for planned in lane:
            if stop.is_set():
                return
            done.append(fault := planned.inflict(hosts))
            number = len(done)
            handlers.wait_for_flow(fault.recipients, fault.end)
            print(
                f"{number:4} {fault.name:18}{' '.join(fault.recipients):6}"
                f"{planned.seconds:5.1f} s, flowing {time.time() - fault.end:4.1f} s later;"
                f" {accepted():,} events",
                file=sys.stderr,
            )

    producing: list[Future[None]] = []
    with ThreadPoolExecutor(len(producers) + len(ROLES)) as threads:
        try:
            producing += [threads.submit(each.run, stop) for each in producers]
            handlers.wait_for_flow(HOSTS, time.time())
            for phase in plan:
                list(threads.map(strike, phase))
            while accepted() < events:
                handlers.wait_for_flow(HOSTS, time.time())
        finally:
            stop.set()
            for each in producing:
                if error := each.exception():
                    raise Stalled(f"a producer gave up: {error!r}")


def _left_out_of_digests(hosts: Cluster, producer: Producer) -> list[Stored]:
    """What the coalesced recipient was promised, and is still not marked as delivered."""
    deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
    promised = [Stored(each.receipts[0], *checker.identity(each)) for each in producer.events]
    with Bus(hosts.client_url) as bus:
        while True:
            listed = bus.ls(DIGEST)
            done = {each.id for each in listed if each.delivery == "delivered"}
            left_out = [each for each in promised if each.id not in done]
            if len(done) == len(listed) or time.monotonic() > deadline:
                return left_out
            time.sleep(1)


def _inboxes(hosts: Cluster) -> list[Stored]:
    with Bus(hosts.client_url) as bus:
        for alert in bus.ls("postmaster"):
            print(f"alert: {alert.subject}", file=sys.stderr)
        stored: list[Stored] = []
        for name in (*HOSTS, BACKLOG, CRASHER, WIDE):
            with suppress(Refused):  # If even the recipient is gone, all its events count as lost.
                listed = bus.ls(name, all=True)
                stored += (Stored(each.id, *checker.identity(each)) for each in listed)
    return stored
