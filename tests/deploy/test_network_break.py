import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dingbus.errors import RedisAway
from dingbus.store.connection import Store
from tests.proxy import relay

CONNECTIONS = 3


@pytest.mark.parametrize("ask", [Store.now, lambda store: store.run("settle")])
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
