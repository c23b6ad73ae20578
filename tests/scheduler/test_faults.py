"""A source that cannot serve, does not run or fails says so."""

import threading

from dingbus import settings
from dingbus.health import doctor
from dingbus.runtime import progress
from dingbus.scheduler import lease, runner
from dingbus.scheduler.lateness import LateWatch
from dingbus.spool.backlog import backlog
from dingbus.store import keys
from dingbus.store.recipients import recipients
from dingbus.store.sources import leases
from tests.harness import until
from tests.scheduler.helpers import EPOCHAL, bodies, outcomes, owing, status, tick_here
from tests.staging import beat


def findings(store):
    return [(each.outcome, each.message) for each in doctor.examine(store) if each.source]


def refused():
    return backlog(settings.home())["refused"]


def test_it_stops_when_its_recipient_retires_and_says_why(user, bus, store, tmp_path):
    bus.add_recipient("heir")
    command = f"touch {tmp_path}/ran"
    bus.add_source("s", to="ops", every=EPOCHAL, since=owing(3), command=command)
    recipients.retire(store, "ops", "heir")
    tick_here(store)
    for _ in range(2):
        LateWatch(store).look()

    assert (outcomes(bus, "s"), refused()) == ([("skipped", 3)], 0)
    assert not (tmp_path / "ran").exists()
    why = "ops has retired, and its successor is heir."
    listed = user("source", "ls", "--json").json
    assert (listed["state"], listed["next_slot"]) == ("stopped", None)
    assert listed["detail"].startswith(why)
    assert findings(store) == [("warning", f"Source s has stopped: {why}")]
    assert [alert.subject for alert in bus.ls("postmaster")] == ["Source s has stopped"]
    user("doctor")

    recipients.restore(store, "ops")
    assert (status(bus, "s").state, findings(store)) == ("scheduled", [])


def test_it_goes_on_for_the_others(bus, store):
    bus.add_recipient("Gone")
    bus.add_source("s", to=["GONE", "ops"], every=EPOCHAL, since=owing(3), catch_up="all")
    recipients.retire(store, "gone")
    bus.add_source("s", to=["GONE", "ops"], every=EPOCHAL, catch_up="all")
    tick_here(store)
    assert (len(bus.ls("ops")), refused(), outcomes(bus, "s")) == (3, 0, [("caught_up", 1)] * 3)
    assert findings(store) == [("warning", "Source s leaves out a recipient: GONE has retired.")]


def test_a_long_running_one_leaves_a_recipient_out_until_it_is_restored(user, bus, store):
    bus.add_recipient("gone")
    lines = "while :; do echo line; sleep 0.05; done"
    bus.add_source("s", to=["gone", "ops"], follow=True, command=lines)
    user.start_worker()
    until(lambda: bus.ls("gone"))
    recipients.retire(store, "gone")
    kept = until(refused)
    served = len(bus.ls("ops"))
    until(lambda: len(bus.ls("ops")) > served + 30)
    assert refused() < kept + 15

    recipients.restore(store, "gone")
    until(lambda: bodies(bus, "gone"))


def test_what_a_recipient_refuses_takes_only_its_share_of_the_spool(user, bus):
    bus.add_recipient("picky", allow=["other"])
    command = "head -c 200000 /dev/zero | tr '\\0' x"
    bus.add_source("s", to="picky", every=EPOCHAL, since=owing(5), catch_up="all", command=command)
    user.start("up", "--concurrency", 1, env={"DINGBUS_SPOOL_MIB": "1"})
    until(lambda: status(bus, "s").state == "blocked")
    assert refused() == 2
    assert "refused/" in status(bus, "s").detail


def test_a_failed_last_run_is_a_warning_until_one_succeeds(user, bus, store):
    bus.add_source("s", to="ops", every=EPOCHAL, command="test -e mended")
    user("source", "run", "s", status=1)
    [(outcome, message)] = findings(store)
    assert (outcome, "exit 1" in message) == ("warning", True)

    (user.folder / "mended").touch()
    user("source", "run", "s")
    assert findings(store) == []


def test_whatever_is_due_and_does_not_start_is_a_fault_though_the_roles_beat(server, bus, store):
    beat(bus, "worker", "here")
    beat(bus, "scheduler", "here")
    bus.add_source("asked", to="ops", every=EPOCHAL)
    bus.add_source("follow", to="ops", follow=True, command="true")
    assert findings(store) == []

    earlier = store.now() - 60_000
    bus.add_source("slot", to="ops", every=EPOCHAL, since=owing(1))
    server.client.hset(keys.SOURCE_STATE + "asked", "asked", earlier)
    server.client.zadd(keys.FOLLOWED + "here", {"follow": earlier})
    assert findings(store) == [
        ("fault", f"Source {name} is late: it is due, and has not started.")
        for name in ("asked", "follow", "slot")
    ]


def test_a_source_that_waited_for_its_recipient_is_not_late_on_its_return(server, bus, store):
    beat(bus, "worker", "here")
    bus.add_source("s", to="ops", follow=True, command="true")
    recipients.set_status(store, "ops", "paused")
    server.client.zadd(keys.FOLLOWED + "here", {"s": store.now() - 60_000})
    leases.review(store)
    recipients.set_status(store, "ops", "active")
    assert status(bus, "s").state == "starting"


def test_a_run_that_outlasts_its_timeout_is_a_stall(bus, store, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(lease, "SECONDS_OF_PATIENCE", 0)
    monkeypatch.setattr(runner, "tick", lambda _: released.wait())
    bus.add_source("s", to="ops", every=EPOCHAL, since=owing(1), timeout="1ms", command="true")
    running = runner.Runner(store, "here")
    with running.running():
        running.start_due("recurring")
        until(lambda: "source s" in [each.activity for each in progress.stalls()])
        released.set()
