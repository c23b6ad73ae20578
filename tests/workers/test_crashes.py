"""Workers and Redis are killed, and nothing is lost."""

import threading

import psutil

from dingbus import TryAgain
from dingbus.store import keys
from dingbus.store.delivery import delivery
from tests.harness import is_running, json_lines, until

HANGS_ONCE = "cat >> dings.jsonl; [ -e pid ] || { echo $$ > pid; sleep 600; }"


def emit_three(bus):
    return [bus.emit("ann", source="ci", event_id=each).message_id for each in "123"]


def all_delivered(bus):
    return {each.delivery for each in bus.ls("ann")} == {"delivered"}


def test_a_worker_killed_in_the_middle_of_a_ding(user, bus, server):
    bus.add_recipient("ann", exec=HANGS_ONCE, timeout="1h", max_attempts=1)
    ids = emit_three(bus)
    doomed = user.start_worker()
    pid = user.folder / "pid"
    handler = int(until(lambda: pid.exists() and pid.read_text()))
    doomed.kill()
    until(lambda: not is_running(handler))

    # On Redis's clock, so that a slow machine cannot blur the bound.
    assert server.client.zscore(keys.DUE + "here", "ann") <= bus._store.now() + 4_000
    user.start_worker()
    until(lambda: all_delivered(bus))
    assert [each["id"] for each in json_lines(user.folder / "dings.jsonl")] == [ids[0], *ids]


def test_a_lease_that_was_taken_over_can_no_longer_acknowledge(bus, server):
    bus.add_recipient("ann", exec="true")
    first, *_ = emit_three(bus)
    [dead] = delivery.cycle(bus._store, "here", room=1).leases
    assert delivery.cycle(bus._store, "here", room=1).leases == []
    server.client.zadd(keys.DUE + "here", {"ann": 0})  # Its time runs out.
    [heir] = delivery.cycle(bus._store, "here", room=1).leases

    late = delivery.cycle(bus._store, "here", room=0, reports=[delivery.Report(dead, [first])])
    assert (late.lost, bus.ls("ann")[0].delivery) == (["ann"], "attempted")
    delivery.cycle(bus._store, "here", room=0, reports=[delivery.Report(heir, [first])])
    assert bus.ls("ann")[0].delivery == "delivered"


def test_a_message_that_keeps_killing_workers_ends_as_failed(bus, server):
    bus.add_recipient("ann", exec="true", max_attempts=1)
    first, second, _ = emit_three(bus)
    leased = []
    while second not in leased:
        server.client.zadd(keys.DUE + "here", {"ann": 0})
        leased += [
            each.messages[0].id for each in delivery.cycle(bus._store, "here", room=1).leases
        ]
    assert leased == [first] * 4 + [second]
    assert first in bus.ls("postmaster")[0].subject


def test_the_parent_replaces_a_killed_process_and_a_deleted_job(user, bus, server):
    bus.add_recipient("ann", exec="true")
    worker = user.start_worker()
    server.client.delete(*server.client.keys("rq:job:*"))
    for child in psutil.Process(worker.pid).children():
        child.kill()
    emit_three(bus)
    until(lambda: all_delivered(bus))


def test_redis_is_killed_under_load_and_comes_back(user, bus, server):
    bus.add_recipient("ann", exec="cat >> dings.jsonl")
    worker = user.start_worker()
    receipts, enough = [], threading.Event()

    def produce():
        while not enough.is_set() and len(receipts) < 300:
            try:
                receipts.append(bus.emit("ann", source="ci", event_id=str(len(receipts))))
            except TryAgain:
                enough.wait(0.05)

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        until(lambda: len(receipts) > 20)
        server.kill()
        until(lambda: "interrupted" in worker.log.read_text())
        server.start()
        until(lambda: len(receipts) == 300)
    finally:
        enough.set()
        producer.join()

    ids = [each.message_id for each in receipts]
    assert [each.id for each in bus.ls("ann")] == ids
    until(lambda: all_delivered(bus))
    dinged = [each["id"] for each in json_lines(user.folder / "dings.jsonl")]
    assert list(dict.fromkeys(dinged)) == ids
    assert len(dinged) <= len(ids) + 1


def test_a_worker_may_start_before_redis(user, bus, server):
    bus.add_recipient("ann", exec="true")
    emit_three(bus)
    server.kill()
    worker = user.start("worker", "--concurrency", 1)
    until(lambda: "not available" in worker.log.read_text())
    server.start()
    until(lambda: all_delivered(bus))
