"""What has been promised survives the loss of any one machine."""

import asyncio
import json

import urllib3

from dingbus import AsyncBus
from dingbus.store.backend.steps import whole_hash
from dingbus.store.backend.store import Store
from tests.harness import free_port, json_lines, until
from tests.replicated.helpers import emit, emitting, stored

FILE = """
[recipients.ann]
call = "handler:record"

[recipients.ticks]

[sources.clock]
to = "ticks"
every = "1s"
catch_up = "all"
command = 'date -d "$DINGBUS_SLOT" +%s'

[routes.hook]
kind = "generic"
secret_env = "TOKEN"
source = "webhook"
to = "ann"
"""
HANDLER = """
import json

def record(message):
    with open("seen.jsonl", "a") as file:
        print(json.dumps([message.event_id, message.id]), file=file)
"""


def test_every_role_goes_on_through_each_kind_of_failover(servers, user, bus):
    (user.folder / "dingbus.toml").write_text(FILE)
    (user.folder / "handler.py").write_text(HANDLER)
    port = free_port()
    user("apply")
    user.start_worker()
    user.start("scheduler")
    user.start("serve", "--port", port, env={"TOKEN": "token-of-a-test"})

    def seen():
        return set(map(tuple, json_lines(user.folder / "seen.jsonl")))

    def post(event_id):
        headers = {"Authorization": "Bearer token-of-a-test", "Idempotency-Key": event_id}
        url = f"http://127.0.0.1:{port}/hook"
        retries = urllib3.Retry(200, backoff_max=0.3, backoff_factor=0.1)
        assert urllib3.request("POST", url, json={}, headers=headers, retries=retries).status == 202

    def slots():
        return [int(each.text) for each in map(bus.read, (m.id for m in bus.ls("ticks", all=True)))]

    faults = {
        "planned": servers.fail_over,
        "killed": lambda: servers.primary.kill(),
        "frozen": lambda: servers.primary.freeze(),
    }
    post("first")
    with emitting(bus) as (receipts, flows):
        for name, fault in faults.items():
            before = servers.primary
            fault()
            post(name)
            flows()
            assert servers.primary is not before
            count = len(slots())
            until(lambda count=count: len(slots()) > count, pause=0.3)
            if name != "frozen":
                servers.mend()
        before.thaw()
        flows()
    found = stored(bus)
    assert found.items() >= receipts.items()
    assert len(set(found.values())) == len(found) <= len(receipts) + 1
    until(lambda: seen() >= receipts.items() and {event for event, _ in seen()} >= set(faults))
    assert len({event for event, _ in seen()}) == len(seen())  # No event under two ids.
    seconds = slots()
    assert seconds == list(range(seconds[0], seconds[-1] + 1))


def test_it_goes_on_without_a_machine_and_promotes_the_replica_that_has_everything(servers, bus):
    behind, ahead = servers.replicas
    sentinel = servers.sentinels[servers.servers.index(behind)]
    with emitting(bus) as (receipts, flows):
        behind.freeze()
        sentinel.freeze()
        flows()
        behind.kill()
        sentinel.kill()
        flows()
        servers.primary.kill()
        sentinel.start()
        behind.start()
        flows()
    assert servers.primary is ahead
    assert stored(bus).items() >= receipts.items()


def test_a_primary_that_comes_back_empty_at_once_empties_no_other(servers, bus):
    first = emit(bus, 1)
    lost = servers.primary
    for node in (lost, servers.sentinels[0]):
        node.lose_disk()
        node.start()
    servers.mend()
    assert servers.primary is not lost
    assert emit(bus, 1).message_id == first.message_id
    assert lost.client.hexists("dingbus:d:states", first.message_id)


def test_an_empty_server_is_not_promoted_and_the_bus_outlasts_a_stop_of_all(servers, bus):
    first = emit(bus, 1)
    empty = servers.replicas[0]
    empty.lose_disk()
    for node in (*servers.servers, *servers.sentinels):
        node.kill()
    for node in (*servers.sentinels, empty):
        node.start()
    logs = [each.log for each in servers.sentinels]
    until(lambda: any("-failover-abort-no-good-slave" in log.read_text() for log in logs))
    assert empty.client.info("replication")["slave_priority"] == 0
    servers.mend()
    assert stored(bus) == {"1": first.message_id}


def test_tasks_of_an_async_bus_get_their_receipts_through_a_failover(servers, bus):
    async def produce():
        async with AsyncBus(servers.url_of("client")) as shared:

            async def task(name):
                return [await emit(shared, f"{name}-{number}") for number in range(3)]

            await emit(shared, "first")
            tasks = [asyncio.create_task(task(name)) for name in range(100)]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            servers.primary.kill()
            await asyncio.gather(*tasks)
            assert json.dumps((await shared.status()).to_json()["replication"])
            return [receipt for each in tasks for receipt in each.result()]

    receipts = asyncio.run(produce())
    assert stored(bus).items() >= {(each.event_id, each.message_id) for each in receipts}
    assert len(stored(bus)) == 301


def test_a_hash_that_is_read_across_a_failover_is_whole(servers):
    """The ingress keeps such a copy of the subscriptions until the next of them changes."""
    fields = {str(number).encode(): b"" for number in range(3000)}
    servers.client.hset("large", mapping=fields)
    store, steps = Store(servers.url, timeout=30), whole_hash("large")

    def interrupted():
        request = next(steps)
        for _ in range(10):
            request = steps.send((yield request))
        servers.primary.kill()
        try:
            while True:
                request = steps.send((yield request))
        except StopIteration as done:
            return done.value

    assert store.run(interrupted()) == fields
