"""Kills at each step of a tick. A step is one request to Redis."""

import itertools
import multiprocessing
import os
import signal
import threading

import pytest
import redis

from dingbus.runtime import heartbeat
from dingbus.scheduler import lateness, lease
from dingbus.scheduler.alarms import AlarmClock
from dingbus.scheduler.runner import Runner
from dingbus.store import keys
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases
from dingbus.store.stats import heartbeats
from tests.harness import until
from tests.scheduler.helpers import (
    EPOCHAL,
    EPOCHAL_SLOTS,
    assert_every_second_has_one_event,
    outcomes,
    owing,
    tick_here,
)

# Three slots are owed: one to skip, and two to make.
SOURCE = {"every": EPOCHAL, "since": owing(3), "catch_up": "all", "max_catch_up": 2}
QUEUE = "rq:queue:" + leases.queue_name("here")


def store_with_fault(server, step, fault):
    """A store that calls `fault` when Redis has carried out its request number `step`."""
    counter = itertools.count(1)

    class Connection(redis.UnixDomainSocketConnection):
        def send_packed_command(self, *arguments, **options):
            super().send_packed_command(*arguments, **options)
            if next(counter) == step:
                self.can_read(timeout=60)
                fault()

    pool = redis.ConnectionPool(
        connection_class=Connection, path=str(server.socket), protocol=2, driver_info=None
    )
    return Store(redis.Redis(connection_pool=pool))


def is_killed_at(step, server, action):
    """Run `action(store)` in a process that gets SIGKILL at `step`, if it has that many."""
    store = store_with_fault(server, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
    process = multiprocessing.get_context("fork").Process(target=action, args=[store])
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def let_the_lease_run_out(server, name):
    if server.client.hexists(keys.SOURCE_STATE + name, "token"):
        server.client.hset(keys.SOURCE_STATE + name, mapping={"lease_until": 1, "doubted": 1})
        server.client.zadd(keys.RECURRING + "here", {name: 1})


def assert_nothing_lost_or_doubled(bus, name):
    days = [each.event_id[:10] for each in bus.ls("ops", source=name)]
    assert days == EPOCHAL_SLOTS[-2:], name
    skipped, *made = outcomes(bus, name)
    assert (skipped, len(made)) == (("skipped", 1), 2), name
    assert {outcome for outcome, _ in made} <= {"caught_up", "deduplicated"}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_worker_killed_at_each_step(server, bus, store):
    bus.add_source("loads-the-scripts", to="ops", command="true", **SOURCE)
    tick_here(store)
    for step in itertools.count(1):
        bus.add_source(name := f"step-{step}", to="ops", command="echo out", **SOURCE)
        if not is_killed_at(step, server, tick_here):
            break
        let_the_lease_run_out(server, name)
        tick_here(store)
        assert_nothing_lost_or_doubled(bus, name)
    assert step > 10


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_scheduler_killed_at_each_step(server, bus, store):
    for step in itertools.count(1):
        bus.add_source(name := f"step-{step}", to="ops", **SOURCE)
        if not is_killed_at(step, server, lambda dying: AlarmClock(dying).make_pass()):
            break
        AlarmClock(store).make_pass()
        assert server.client.lpop(QUEUE, 9) == [leases.alarm_id("here").encode()]
        tick_here(store)
        assert_nothing_lost_or_doubled(bus, name)
        server.client.delete(keys.ALARMS)
    assert step > 5


def test_redis_killed_at_each_step_before_its_reply_arrives(server, bus, store, monkeypatch):
    monkeypatch.setattr(lease, "_SECONDS_BETWEEN_RETRIES", 0)
    kills = []

    def restart():
        server.kill()
        server.start()
        kills.append(step)
        raise redis.ConnectionError

    for step in itertools.count(1):
        bus.add_source(name := f"step-{step}", to="ops", command="echo out", **SOURCE)
        tick_here(store_with_fault(server, step, restart))
        let_the_lease_run_out(server, name)  # The lost reply may have been the lease itself.
        tick_here(store)
        assert_nothing_lost_or_doubled(bus, name)
        if step not in kills:
            break
    assert step > 10


def test_a_begun_slot_is_finished_even_by_a_source_that_catches_up_none(server, bus, store):
    bus.add_source("s", to="ops", every=EPOCHAL, catch_up="none")
    server.client.hset(keys.SOURCE_STATE + "s", mapping={"begun": 1_000, "token": "dead"})
    let_the_lease_run_out(server, "s")
    tick_here(store)
    assert [each.event_id for each in bus.ls("ops")] == ["1970-01-01T00:00:01Z"]


def test_a_lease_that_ran_out_in_an_outage_stays_with_a_holder_that_is_alive(server, bus, store):
    bus.add_source("s", to="ops", **SOURCE)
    [taken] = leases.take(store, "here", "recurring", room=1)
    server.client.zadd(keys.RECURRING + "here", {"s": 1})
    assert leases.take(store, "here", "recurring", room=1) == []
    assert leases.renew(store, [(taken, "")]) == [True]


def test_ticks_do_not_pile_up_without_a_worker(server, bus, store):
    bus.add_source("s", to="ops", **SOURCE)
    for _ in range(5):
        AlarmClock(store).make_pass()
    assert server.client.llen(QUEUE) == 1


@pytest.mark.parametrize(
    ("declaration", "missing"),
    [
        ({**SOURCE, "host": "there"}, b"No worker is alive on there"),
        ({"follow": True, "command": "true", "host": "there"}, b"No worker is alive on there"),
        (SOURCE, b"No scheduler is alive"),
    ],
    ids=["recurring", "long-running", "no scheduler"],
)
def test_a_source_that_stays_late_raises_one_alert(bus, store, monkeypatch, declaration, missing):
    bus.add_source("s", to="ops", **declaration)
    with heartbeat.announce(store, "worker", "here"):
        until(lambda: heartbeats.is_alive(store, "worker", "here"))
        lateness.LateWatch(store).look()
        assert bus.ls("postmaster") == []
        monkeypatch.setattr(lateness, "_SECONDS_OF_PATIENCE", 0)
        for _ in range(2):
            lateness.LateWatch(store).look()
    [alert] = bus.wait("postmaster", timeout=0)
    assert missing in alert.body


def test_a_source_that_gets_no_thread_is_let_go_with_an_alert(bus, store, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    bus.add_source("s", to="ops", **SOURCE)
    runner = Runner(store, "here")
    with runner.running(), monkeypatch.context() as at_the_limit:
        at_the_limit.setattr(threading.Thread, "start", refuse)
        runner.start_due("recurring")
    assert "cannot run source s" in bus.ls("postmaster")[0].subject


def test_real_roles_lose_no_slot_through_kills_and_deleted_keys(server, user, bus, tmp_path):
    def moves_on():
        before = len(until(lambda: bus.ls("ops")))
        until(lambda: len(bus.ls("ops")) >= before + 2)

    # The command kills its own worker once, when told to.
    command = "if rm suicide 2>/dev/null; then kill -9 $PPID; sleep 600; fi"
    bus.add_source("s", to="ops", every="1s", catch_up="all", max_catch_up=999, command=command)
    scheduler = user.start("scheduler")
    user.start_worker()
    moves_on()

    for pattern in ("rq:scheduler*", "rq:*", keys.RECURRING + "*", keys.SOURCE_HOSTS):
        server.client.delete(*until(lambda pattern=pattern: server.client.keys(pattern)))
        moves_on()

    (tmp_path / "suicide").touch()
    until(lambda: not (tmp_path / "suicide").exists())
    moves_on()

    server.kill()
    server.start()
    moves_on()

    scheduler.kill()
    user.start("scheduler")
    moves_on()
    assert_every_second_has_one_event(bus, "ops")
