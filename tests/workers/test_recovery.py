"""Causes of slow recovery that the chaos run brought to light."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dingbus.errors import RedisAway
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.store.maintenance import sweep
from dingbus.workers.loop import DeliveryLoop
from tests.proxy import relay

CONNECTIONS = 3


@pytest.mark.parametrize("ask", [Store.now, sweep.step])
def test_a_break_costs_one_time_out_however_many_connections_were_open(server, ask):
    """After the break the old connections get no answer, as when a host has a new address."""
    ask(Store.open(server.url))
    all_are_open, old = threading.Barrier(CONNECTIONS), set()

    def on_request(data, forward):
        if forward in old:
            return b""
        if len(old) < CONNECTIONS:
            old.add(forward)
            all_are_open.wait()
        return forward(data)

    with relay(server, on_request) as url, ThreadPoolExecutor(CONNECTIONS) as threads:
        store = Store.open(url, timeout=2)
        list(threads.map(ask, [store] * CONNECTIONS))
        with pytest.raises(RedisAway):
            ask(store)
        list(threads.map(ask, [store] * CONNECTIONS))


def test_a_worker_that_was_paused_gives_back_the_leases_that_it_cannot_trust(server, bus):
    bus.add_recipient("ann", call="builtins:id")
    bus.emit("ann", source="s", event_id="1")
    store = Store.open(server.url)
    loop = DeliveryLoop(store, "here")
    loop._start(delivery.cycle(store, "here", room=1), asked_at=-math.inf)
    assert not loop._in_hand
    loop._cycle(delivery.new_token())
    assert list(loop._in_hand) == ["ann"]


def test_what_an_unanswered_cycle_leased_is_freed_and_nothing_else(server, bus):
    store = Store.open(server.url)
    for name, token in (("ann", "unanswered"), ("bob", "answered")):
        bus.add_recipient(name, call="builtins:id")
        bus.emit(name, source="s", event_id="1")
        assert delivery.cycle(store, "here", room=1, token=token).leases
    leases = delivery.cycle(store, "here", room=2, unanswered=["unanswered"]).leases
    assert [each.recipient.name for each in leases] == ["ann"]


def test_a_lease_that_arrives_after_sigterm_is_given_back_untried(server, bus, monkeypatch):
    bus.add_recipient("ann", call="builtins:id")
    bus.emit("ann", source="s", event_id="1")
    store = Store.open(server.url)
    loop, cycle = DeliveryLoop(store, "here"), delivery.cycle(store, "here", room=1)
    monkeypatch.setattr("dingbus.runtime.signals._stopping", True)
    loop._start(cycle, asked_at=math.inf)
    loop.run(heartbeat=lambda: None)
    assert [(each.delivery, each.attempts) for each in bus.ls("ann")] == [("queued", 0)]
