"""Wakes with reads, withdrawals and supersessions racing them on a real Redis."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from dingbus import DingbusError
from dingbus.store.agents.sessions import Session
from dingbus.store.delivery import delivery
from tests.harness import RedisServer

WAKES = 1_000


@pytest.fixture
def server():
    with RedisServer(appendonly="no") as running:
        yield running


def race(bus, seed, is_over):
    """Emit, and take most messages away again just as their DING falls due."""
    chance, removed = random.Random(seed), 0
    numbers = count()
    while not is_over.is_set():
        sent = bus.emit("ann", source=str(seed), event_id=str(next(numbers)), supersede="state")
        is_over.wait(chance.random() / 250)
        with suppress(DingbusError):  # A turn has read it.
            chance.choice([bus.read, bus.withdraw, bus.trace])(sent.message_id)
        removed += bus.trace(sent.message_id).message.state == "withdrawn"
        is_over.wait(chance.random() / 250)
    return removed


def by_a_worker(bus):
    """For each DING, the unread messages that it shows."""
    reports = []
    while True:
        leases = delivery.cycle(bus._store, "here", room=1, reports=reports).leases
        reports = [delivery.Report(each, [m.id for m in each.messages]) for each in leases]
        for lease in leases:
            yield min(lease.unread, sum(each.state == "unread" for each in lease.oldest))


def by_a_hook(bus):
    """For each DING, the unread messages that it announces."""
    session = Session(bus._store, "ann", "s")
    for turn in map(str, count()):
        if unread := session.listen(turn, "takes_over").unread:
            options = {"is_ding": True, "is_one_shot": False, "room": 9000, "overhead": 0}
            notices, _ = session.prompt(turn, **options)
            # With no notices the hook turns the DING away, and no turn starts.
            if notices:
                session.report("shown", turn)
                session.report("finished", turn)
                yield min(unread, sum(each.state == "unread" for each in notices))


@pytest.mark.parametrize(
    ("options", "wakes"),
    [({"exec": "true", "mode": "coalesced"}, by_a_worker), ({"claude": True}, by_a_hook)],
)
def test_no_wake_finds_nothing_to_read(bus, options, wakes):
    bus.add_recipient("ann", debounce="1ms", **options)
    is_over, made = threading.Event(), wakes(bus)
    with ThreadPoolExecutor() as pool:
        racers = [pool.submit(race, bus, seed, is_over) for seed in range(2)]
        try:
            to_read = [next(made) for _ in range(WAKES)]
        finally:
            is_over.set()
    assert min(to_read) >= 1
    assert all(each.result() for each in racers)
    lost_races = {each.state for each in bus.ls("ann", all=True) if each.attempts == 0}
    assert {"read", "withdrawn"} <= lost_races
