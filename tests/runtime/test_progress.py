"""A role whose heart beats is still at fault while its work fails or hangs."""

import os
import signal
import threading

import pytest

from dingbus.health import doctor
from dingbus.runtime import heartbeat, progress, supervisor
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.runtime.supervisor import Child
from dingbus.store import keys
from dingbus.store.stats import heartbeats
from tests.harness import until
from tests.staging import beat


def stalls(bus):
    findings = doctor.examine(bus._store)
    return [each.message for each in findings if each.check == "progress" and each.outcome != "ok"]


@pytest.fixture(autouse=True)
def _only_this_tests_work(monkeypatch):
    monkeypatch.setattr(progress, "_activities", progress.WeakSet())
    monkeypatch.setattr(heartbeat, "_SECONDS_BETWEEN_BEATS", 0.05)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_OF_FAILING", 0)
    monkeypatch.setattr(supervisor, "_SECONDS_TO_COUNT_AS_STABLE", 0)


def test_a_scheduler_that_cannot_set_its_alarms_is_a_fault_until_it_can(user, bus, server):
    bus.add_recipient("ops")
    bus.add_source("tick", to="ops", every="1s")
    server.client.set(keys.ALARMS, "another program's")
    user.start("up", "--concurrency", 1)

    until(lambda: any("`scheduler`" in each and "WRONGTYPE" in each for each in stalls(bus)))
    assert "has kept failing" in user("doctor", status=1).out

    server.client.delete(keys.ALARMS)
    until(lambda: bus.ls("ops") and not stalls(bus))


def test_a_worker_that_may_not_take_jobs_is_a_fault_until_it_may(user, bus, server):
    bus.add_recipient("ops", exec="true")
    server.client.execute_command("ACL", "SETUSER", "default", "-blmove", "-blpop")
    user.start_worker()

    [stall] = until(lambda: stalls(bus))
    assert "`delivery`" in stall
    assert "may not do that" in stall

    server.client.execute_command("ACL", "SETUSER", "default", "+@all")
    assert bus.emit("ops", source="ci", event_id="1", wait="60s").delivery == "delivered"
    until(lambda: not stalls(bus))


def test_work_that_hangs_is_a_fault_until_it_returns(bus):
    answered = threading.Event()
    with heartbeat.announce(bus._store, "spool", "here"):
        with repeating(PeriodicTask("spool", answered.wait, patience=0.01)):
            [stall] = until(lambda: stalls(bus))
            answered.set()
        until(lambda: not stalls(bus))
    assert "`spool`" in stall
    assert "has hung" in stall


def test_one_failure_is_no_stall():
    task = PeriodicTask("spool", lambda: 1 / 0)
    task.attempt()
    assert progress.stalls() == []


def test_what_failed_while_redis_was_away_is_not_held_against_a_role(bus, server, impatient):
    task = PeriodicTask("spool", lambda: 1 / 0)
    task.attempt()
    assert progress.stalls()
    server.kill()
    with heartbeat.announce(bus._store, "spool", "here"):
        until(lambda: not progress.stalls())


def test_a_container_is_healthy_only_while_its_work_succeeds(bus, tmp_path, monkeypatch, impatient):
    monkeypatch.setenv("DINGBUS_HEARTBEAT_FOLDER", str(tmp_path))
    activity = progress.Activity("scheduler")
    activity.seen(OSError("no route"))
    with heartbeat.announce(bus._store, "scheduler", "here"):
        assert "OSError: no route" in until(lambda: stalls(bus))[0]
        assert not (tmp_path / "scheduler.heartbeat").exists()
        activity.over()
        until((tmp_path / "scheduler.heartbeat").exists)


def test_a_frozen_process_is_named_by_its_supervisor(user, impatient):
    child = Child("worker", "dingbus.workers")
    child.process = user.start("60", program="sleep")
    for alive in (None, {("worker", child.process.pid)}):
        child.check_heartbeat(alive)
        assert progress.stalls() == []
    child.check_heartbeat(set())
    [stall] = progress.stalls()
    assert f"kill -9 {child.process.pid}" in stall.cause


def test_a_frozen_supervisor_is_a_fault_though_its_workers_beat(bus):
    beat(bus, "worker", "here")
    beat(bus, "spool", "here", lifetime=7_000, ago=60)
    assert "fallen silent" in stalls(bus)[0]


def test_a_process_that_keeps_ending_is_a_fault(user, bus):
    user.start_worker()

    def kill_each_new_worker():
        for each in heartbeats.everyone(bus._store):
            if each.role == "worker" and each.pid not in killed:
                killed.add(each.pid)
                os.kill(each.pid, signal.SIGKILL)
        return stalls(bus)

    killed = set()
    [stall] = until(kill_each_new_worker)
    assert "`worker process`" in stall
    assert "status -9" in stall
