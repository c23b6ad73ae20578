"""Redis's clock was a year ahead, and has come back. Only what it left behind is staged."""

import pytest

from dingbus.health import doctor
from dingbus.scheduler.review import Review
from dingbus.store import keys
from dingbus.store.sources import leases
from dingbus.store.stats import heartbeats
from tests.harness import until
from tests.scheduler.helpers import EPOCHAL, bodies, outcomes, owing, status, tick_here
from tests.staging import beat

YEAR = 365 * 86_400_000


@pytest.fixture
def future(store):
    return (store.now() + YEAR) // 1000 * 1000


@pytest.fixture
def stage(server, future):
    def leave_ahead(name, *times, agenda=keys.RECURRING, **fields):
        state = {**dict.fromkeys(times, future), **fields}
        server.client.hset(keys.SOURCE_STATE + name, mapping=state)
        server.client.zadd(agenda + "here", {name: future})

    return leave_ahead


def test_every_kind_of_source_goes_on(server, bus, up, stage, future):
    recurring = {
        "ran": ["last_slot", "next_slot"],
        "declared": ["since", "declared_at", "next_slot"],
        "killed": ["last_slot", "next_slot", "begun", "lease_until", "token"],
    }
    followed = {"crashed": ["restart_at"], "orphaned": ["lease_until", "token"], "placed": []}
    for name, times in recurring.items():
        bus.add_source(name, to="ops", every="1s")
        stage(name, *times)
    for name, times in followed.items():
        bus.add_source(name, to="ops", follow=True, command="echo up; sleep 600")
        stage(name, *times, agenda=keys.FOLLOWED, revision=1)
    server.client.zadd(keys.ALARMS, {leases.alarm_id("here"): future // 1000})
    up()

    until(lambda: {each.source for each in bus.ls("ops")} == {*recurring, *followed})
    until(lambda: len(bus.ls("ops", source="killed")) > 2)


def test_a_role_that_sees_the_clock_go_back_does_not_wait_for_its_next_review(
    bus, store, stage, future, monkeypatch
):
    bus.add_source("s", to="ops", every="1h")
    review = Review(store)
    with monkeypatch.context() as ahead:
        ahead.setattr(store, "now", lambda: future)
        review.look()
    stage("s", "last_slot", "next_slot")
    review.look()
    tick_here(store)
    assert status(bus, "s").next_slot.timestamp() * 1000 <= store.now() + 3_600_000


def test_a_start_that_the_user_put_in_the_future_stays(bus, store):
    bus.add_source("s", to="ops", every="1s", since="2099-01-01T00:00:00Z")
    assert leases.review(store) == []
    assert status(bus, "s").next_slot.year == 2099


def test_all_of_many_sources_are_reviewed(bus, store, stage):
    names = {f"s{number}" for number in range(250)}
    for name in names:
        bus.add_source(name, to="ops", every="1h")
        stage(name, "last_slot")
    assert set(leases.review(store)) == names
    assert leases.review(store) == []


def test_a_slot_that_ran_early_makes_no_second_event_and_doctor_says_so(server, bus, store, stage):
    bus.add_source("s", to="ops", every=EPOCHAL, since=owing(1), command="echo ran")
    since = server.client.hget(keys.SOURCE_STATE + "s", "since")
    tick_here(store)
    stage("s", "last_slot")
    leases.review(store)
    server.client.hset(keys.SOURCE_STATE + "s", "since", since)  # That slot comes round again.
    tick_here(store)

    assert (bodies(bus, "ops"), outcomes(bus, "s")[-1]) == ([b"ran\n"], ("deduplicated", 1))
    [warning] = [each for each in doctor.examine(store) if each.source == "s"]
    assert "clock was ahead" in warning.message


def test_a_run_can_be_asked_for_past_a_lease_from_the_future(user, bus, stage):
    bus.add_source("s", to="ops", every=EPOCHAL)
    stage("s", "lease_until", "token")
    assert status(bus, "s").state == "scheduled"
    assert user("source", "run", "s", "--json").json["outcome"] == "manual"


def test_a_worker_that_died_while_the_clock_was_ahead_is_dead(server, user, bus, store, future):
    bus.add_recipient("janitor", exec="true")
    beat(bus, "worker", "here", lifetime=7_000, ago=-YEAR // 1000)
    server.client.zadd(keys.ALIVE + "worker:here", {"only": future})

    assert "No worker has run on here" in user("doctor", status=1).out
    assert not heartbeats.is_alive(store, "worker", "here")
    assert "worker" in user("emit", "janitor", "--source", "ci", "--event-id", 1).err
