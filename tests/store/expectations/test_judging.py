"""What an expectation makes of the messages in its window."""

import json

import pytest

from dingbus import TryAgain
from dingbus.store import keys
from dingbus.store.backend.steps import script
from dingbus.store.expectations import looks
from dingbus.store.maintenance import alerts as alerting
from dingbus.store.maintenance import sweep
from tests.harness import until
from tests.staging import ding, fill
from tests.store.backup import checks
from tests.store.expectations.helpers import alerts, expect, judge, reach_deadline, restate

REACHES = ("stored", "woken", "read", "done")
NEVER, MET_AGAIN = "backup is overdue: never emitted", "backup is met again"


def emit(bus, event_id="1", to="ops"):
    return bus.emit(to, source="cron", event_id=event_id).message_id


def give_result(bus, message_id, status):
    bus._store.run(script("results/finish", message_id, status, "", ""))


STORIES = {
    "nothing": (None, ["never emitted"] * 4),
    "stored": (lambda bus, _: None, [None, "not woken", "not woken", "not woken"]),
    "undelivered": (
        lambda bus, _: ding(bus, "ops", error="exit 1"), [None, "not woken", "failed", "failed"]
    ),
    "woken": (lambda bus, _: ding(bus, "ops"), [None, None, "not read", "not read"]),
    "read": (lambda bus, id: bus.read(id), [None, None, None, "not done"]),
    "failed": (lambda bus, id: give_result(bus, id, "failed"), [None, None, None, "failed"]),
    "done": (lambda bus, id: give_result(bus, id, "done"), [None] * 4),
}  # fmt: skip


def test_the_alert_says_where_it_stopped(bus):
    bus.add_recipient("boss")
    bus.add_recipient("ops", exec="true", max_attempts=1, supervisor="boss")
    for story, (happen, stops) in STORIES.items():
        names = [f"{story}-{reach}" for reach in REACHES]
        for name, reach in zip(names, REACHES, strict=True):
            expect(bus, name, source=story, reach=reach)
        if happen:
            message_id = bus.emit("ops", source=story, event_id="1").message_id
            happen(bus, message_id)
        for name in names:
            judge(bus, name)
        told = [each for each in alerts(bus, "boss") if each.startswith(f"{story}-")]
        assert told == [f"{n} is overdue: {s}" for n, s in zip(names, stops, strict=True) if s]
        for name in names:
            bus.remove_expectation(name)
        if happen:
            bus.archive(message_id)


def test_an_episode_has_one_alert_and_one_when_it_is_met_again(any_bus):
    bus = any_bus
    bus.add_recipient("ops")
    bus.add_recipient("other")
    emit(bus, "before it was armed")
    expect(bus)
    restate(bus, since=bus._store.now() + 1)
    assert bus.expectations()[0].state == "waiting"
    emit(bus, to="other")
    bus.emit("ops", source="cron2", event_id="1")
    for _ in range(3):
        judge(bus)
    assert alerts(bus) == [NEVER]

    emit(bus)
    assert bus.expectations()[0].state == "met"
    judge(bus)
    assert alerts(bus) == [NEVER, MET_AGAIN]
    judge(bus)
    assert alerts(bus) == [NEVER, MET_AGAIN, NEVER]


def test_late_work_ends_an_episode_unless_a_later_deadline_was_missed_too(bus):
    bus.add_recipient("ops")
    expect(bus, reach="read")
    first = emit(bus)
    judge(bus)
    [overdue] = bus.expectations()
    assert (overdue.stopped, overdue.message_id) == ("not read", first)
    second = emit(bus, "2")
    judge(bus)
    bus.read(first)
    assert bus.expectations()[0].message_id == second
    bus.read(second)
    assert bus.expectations()[0].state == "met"


def test_a_deleted_message_counts_for_its_own_window_also_after_an_import(bus, server):
    bus.add_recipient("ops")
    expect(bus, reach="read")
    expect(bus, "finished", reach="done")
    expect(bus, "removed")
    bus.remove_expectation("removed")
    bus.archive(emit(bus))
    assert bus.purge("ops", older_than=0) == 1
    lines = checks.exported(bus)
    server.client.flushall()
    checks.import_lines(bus, lines)
    judge(bus)
    judge(bus, "finished")
    assert alerts(bus) == ["finished is overdue: not done"]
    judge(bus)
    assert alerts(bus)[1:] == [NEVER]

    for name in ("backup", "finished"):
        bus.remove_expectation(name)
    assert server.client.keys("dingbus:*expect*") == []


def test_a_reader_searches_a_long_window_in_small_steps(bus):
    bus.add_recipient("ops")
    expect(bus, reach="done")
    oldest, *_ = fill(bus, "ops", 3000, source="cron")
    give_result(bus, oldest, "failed")
    reach_deadline(bus)
    assert [alerts(bus) for _ in range(3)] == [[], [], ["backup is overdue: failed"]]
    sweep.finish(bus._store)
    [look] = bus._store.run(looks.read(["backup"]))
    assert look.due_at - look.watch.now > 3000


def test_a_thousand_overdue_expectations_make_one_alert_each(bus):
    bus.add_recipient("ops")
    expect(bus)
    reach_deadline(bus)
    client = bus._store.client
    declared = json.loads(client.hget(keys.EXPECTATIONS, "backup"))
    names = [f"job-{number}" for number in range(999)]
    client.hset(keys.EXPECTATIONS, mapping={n: json.dumps({**declared, "name": n}) for n in names})
    state = client.hget(keys.EXPECTATION_STATES, "backup")
    client.hset(keys.EXPECTATION_STATES, mapping=dict.fromkeys(names, state))
    client.zadd(keys.EXPECTATIONS_DUE, dict.fromkeys(names[:900], 0))  # The rest were lost.
    assert len(alerts(bus)) == 5
    sweep.finish(bus._store)
    assert {each.state for each in bus.expectations()} == {"overdue"}
    assert len(alerts(bus)) == len(set(alerts(bus))) == 1000


@pytest.mark.parametrize("ending", [KeyboardInterrupt, TryAgain("redis_full", "Full.")])
@pytest.mark.parametrize("is_raised", [False, True])
def test_an_alert_that_was_cut_short_is_raised_once(bus, monkeypatch, ending, is_raised):
    bus.add_recipient("ops")
    expect(bus)
    whole = alerting.raise_alert.steps

    def cut_short(**alert):
        if is_raised:
            yield from whole(**alert)
        raise ending

    with monkeypatch.context() as patch:
        patch.setattr(alerting.raise_alert, "steps", cut_short)
        with pytest.raises(ending) if ending is KeyboardInterrupt else patch.context():
            judge(bus)
    emit(bus)
    assert bus.expectations()[0].state == "met"
    assert alerts(bus) == [NEVER, MET_AGAIN]


def test_of_two_judges_only_the_first_counts(bus):
    bus.add_recipient("ops")
    expect(bus)
    reach_deadline(bus)
    slow = bus._store.run(looks._look_at([b"backup"], 16))
    judge(bus)
    bus._store.run(looks._keep(slow))
    assert alerts(bus) == [NEVER]


def test_doctor_fails_while_deadlines_wait_for_a_judge(bus):
    bus.add_recipient("ops")
    for name in "abcdefg":
        expect(bus, name)
        reach_deadline(bus, name)
    status = bus.status()
    assert {each["state"] for each in status.expectations} == {"overdue"}
    [late] = [each for each in status.findings if each.check == "deadlines"]
    assert (late.outcome, late.command) == ("fault", "dingbus up --detach")
    assert "Nobody has judged f, g" in late.message


def test_a_damaged_inbox_or_state_holds_up_no_other(bus):
    bus.add_recipient("ops")
    for name in ("damaged", "forgotten", "backup"):
        expect(bus, name, source=name)
        reach_deadline(bus, name)
    bus._store.client.set(keys.FROM_SOURCE + "ops:damaged", "no set")
    bus._store.client.hset(keys.EXPECTATION_STATES, "forgotten", "{")
    sweep.finish(bus._store)
    assert alerts(bus) == [NEVER]
    assert any("damaged cannot be judged" in each.message for each in bus.status().findings)


def test_it_goes_on_after_the_clock_went_back(bus):
    bus.add_recipient("ops")
    expect(bus, every="1h")
    ahead = bus._store.now() + 365 * 86_400_000
    restate(bus, due_at=ahead, since=ahead, slot=ahead + 1000)
    bus._store.client.set(keys.LAST_ID, ahead * 1000)
    sweep.finish(bus._store)
    emit(bus)
    [met] = bus.expectations()
    assert met.state == "met"
    assert met.next_deadline.timestamp() * 1000 <= bus._store.now() + 3_600_000


def test_declaring_it_again_neither_arms_it_anew_nor_ends_its_episode(bus):
    bus.add_recipient("ops")
    expect(bus)
    reach_deadline(bus)
    expect(bus, "BACKUP")
    assert alerts(bus) == [NEVER]
    expect(bus, every="1h", grace="1m", reach="read")
    assert bus.expectations()[0].state == "overdue"
    expect(bus, source="another")
    assert bus.expectations()[0].state == "waiting"
    assert alerts(bus) == [NEVER]


def test_a_retired_recipient_is_a_warning_and_then_the_cause(bus):
    bus.add_recipient("ops")
    expect(bus)
    bus.retire("ops")
    expect(bus)
    assert "Expectation backup will not be met: ops is retired." in [
        each.message for each in bus.status().findings
    ]
    judge(bus)
    [alert] = bus.ls("postmaster", source="dingbus:overdue")
    assert "ops is retired" in bus.read(alert.id).text


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_replay_mends_its_originals_window_and_meets_no_later_one(bus, is_deleted):
    def replay(key):
        [copy] = bus.replay("ops", key=key, event_id="1")
        bus.done(copy.message_id)
        if is_deleted:
            bus.purge("ops", older_than=0)

    bus.add_recipient("ops")
    expect(bus, reach="done")
    bus.read(emit(bus))
    judge(bus)
    replay("fix")
    assert bus.expectations()[0].state == "met"
    replay("once more")
    judge(bus)
    assert alerts(bus) == ["backup is overdue: not done", MET_AGAIN, NEVER]


def test_a_message_that_retention_deleted_counts_as_far_as_it_came(bus):
    bus.add_recipient("ops", retain="1ms")
    expect(bus, reach="done")
    for finish in (bus.done, bus.fail):
        finish(emit(bus, finish.__name__))
        until(lambda: not bus.ls("ops", all=True))
        judge(bus)
    assert alerts(bus) == ["backup is overdue: failed"]
