"""The checker passes a sound history, and fails on each kind of damage, under its right name."""

import subprocess
import sys

import pytest

from chaos import checker, faults
from chaos.history import WIDE, Ding, Event, Fault, History, Reported, Stored
from tests.harness import ROOT

SECONDS = 60


def sound():
    """Each second a program's event and a slot. The worker is away from 10 s to 12 s."""
    history = History(faults=[Fault("kill worker", ["a"], 10.2, 12.2)])
    for second in range(SECONDS):
        for source in ("program", "clock-a"):
            message_id, event = f"{source}/{second}", ("a", source, str(second))
            receipts = [message_id, message_id] if source == "program" else []
            woken_at = 14 if 10 < second < 14 else second + 0.1
            history.events.append(Event(*event, second, True, receipts))
            history.inboxes.append(Stored(message_id, *event))
            history.dings.append(Ding(message_id, *event, str(second), woken_at))
    return history


# Places in each of the history's lists.
EVENT, SLOT = 2 * 30, 2 * 30 + 1


def remove(place):
    def damage(history):
        del history.inboxes[place], history.dings[place]

    return damage


def change(part, place, **fields):
    def damage(history):
        rows = getattr(history, part)
        rows[place] = rows[place]._replace(**fields)

    return damage


def add(part, place, **fields):
    def damage(history):
        rows = getattr(history, part)
        rows.insert(place + 1, rows[place]._replace(**fields))

    return damage


def swap(*parts):
    def damage(history):
        for rows in (getattr(history, part) for part in parts):
            rows[EVENT], rows[EVENT + 2] = rows[EVENT + 2], rows[EVENT]

    return damage


def delay_dings(history):
    history.dings = [
        each._replace(at=max(each.at, 28)) if each.at > 11 else each for each in history.dings
    ]


def stall(history, source=""):
    """From 30 s to 55 s, long after the recovery, nothing moves."""
    history.dings = [
        each._replace(at=max(each.at, 55)) if each.at > 30 and source in each.source else each
        for each in history.dings
    ]


def end_with_the_fault(history):
    history.faults = [Fault("kill worker", ["a"], SECONDS, SECONDS + 1)]


DAMAGE = {
    "not in the inbox": ("lost", remove(EVENT)),
    "never woken": ("lost", lambda history: history.dings.pop(EVENT)),
    "slot never woken": ("lost", lambda history: history.dings.pop(SLOT)),
    "stored under another id": ("lost", change("events", EVENT, receipts=["promised"])),
    "second copy": ("duplicated", add("inboxes", EVENT, id="copy")),
    "second copy of a slot": ("duplicated", add("inboxes", SLOT, id="copy")),
    "replay given a new id": ("duplicated", change("events", EVENT, receipts=["program/30", "x"])),
    "never sent": ("unexpected", add("inboxes", EVENT, id="stray", event_id="stray")),
    "wrong inbox": ("unexpected", add("inboxes", EVENT, id="stray", recipient="b")),
    "DING without a message": ("unexpected", add("dings", EVENT, id="stray")),
    "another event's body": ("unexpected", change("dings", EVENT, body="31")),
    "garbled body": ("unexpected", change("dings", EVENT, body="")),
    "DINGs swapped": ("out_of_order", swap("dings")),
    "stored in the wrong order": ("out_of_order", swap("inboxes", "dings")),
    "slot absent": ("missing_slots", remove(SLOT)),
    "repeat long after a fault": ("repeated_without_fault", add("dings", EVENT, at=31)),
    "repeat of a DING long before": ("repeated_without_fault", add("dings", 0, at=14)),
    "slow": ("slow_recoveries", delay_dings),
    "recovery never seen": ("slow_recoveries", end_with_the_fault),
    "in no coalesced DING": ("lost", lambda history: history.left_out.append(history.inboxes[0])),
    "stall": ("silent_stalls", stall),
}


def test_a_sound_history_passes():
    verdict = checker.check(sound(), 15)
    assert verdict.passed
    assert [seconds for seconds, _ in verdict.recoveries] == [pytest.approx(1.8)]


def test_a_repeat_after_a_fault_is_counted_and_allowed():
    history = sound()
    add("dings", 2 * 10, at=14)(history)
    verdict = checker.check(history, 15)
    assert (verdict.passed, verdict.repeated_dings) == (True, 1)


def test_a_fault_on_another_host_explains_no_repeat():
    history = sound()
    history.faults.append(Fault("kill worker", ["b"], 30, 31))
    add("dings", EVENT, at=32)(history)
    assert checker.check(history, 15).counts["repeated_without_fault"] == 1


@pytest.mark.parametrize(
    ("recipient", "fault_at", "unexplained"),
    [("crasher-c", 4, 0), ("crasher-c", 6, 1), ("c", 4, 1)],
)
def test_only_the_crashers_acknowledgement_may_wait_for_a_time_out(
    recipient, fault_at, unexplained
):
    dings = [Ding("id", recipient, "program", "0", "0", at) for at in (0, 10)]
    history = History(dings=dings, faults=[Fault("cut host", ["c"], fault_at, 9)])
    assert checker.check(history, 15).counts["repeated_without_fault"] == unexplained


# Events 1 and 5 are in one group, 2 is in another, and 0 and 7 are in none.
SIDE_BY_SIDE = {
    "groups overtake and overlap": ([(2, 0, 2), (1, 1, 3), (5, 3, 4)], 0),
    "so do those in no group": ([(7, 0, 2), (0, 1, 3)], 0),
    "an overlap in a group": ([(1, 0, 2), (5, 1, 3)], 1),
    "overtaking in a group": ([(5, 0, 1), (2, 1, 2), (1, 2, 3)], 1),
}


@pytest.mark.parametrize(("calls", "wrong"), SIDE_BY_SIDE.values(), ids=SIDE_BY_SIDE)
def test_with_concurrency_order_holds_within_each_group(calls, wrong):
    def row(number):
        return str(number), WIDE, "program", str(number)

    inboxes = [Stored(*row(number)) for number, _, _ in sorted(calls)]
    dings = [Ding(*row(number), "0", at, began) for number, began, at in calls]
    verdict = checker.check(History(inboxes=inboxes, dings=dings), 15)
    assert verdict.counts["out_of_order"] == wrong


REPORTS = {
    "its recipient": ("", Reported(45, "late", recipient="a"), 0),
    "its host": ("", Reported(45, "workers", host="a"), 0),
    "Redis": ("", Reported(45, "server"), 0),
    "its source": ("clock", Reported(45, "sources", source="clock-a"), 0),
    "the scheduler, for slots": ("clock", Reported(45, "scheduler"), 0),
    "the scheduler, for a program": ("program", Reported(45, "scheduler"), 1),
    "too early": ("", Reported(29, "late", recipient="a"), 2),
    "too late": ("", Reported(56, "late", recipient="a"), 2),
    "another host": ("", Reported(45, "workers", host="b"), 2),
    "a neighbour": ("", Reported(45, "dings", recipient="backlog-a"), 2),
    "something else": ("", Reported(45, "fsync"), 2),
}


@pytest.mark.parametrize(("source", "reported", "silent"), REPORTS.values(), ids=REPORTS)
def test_a_stall_must_be_reported_while_it_lasts_and_for_what_stalled(source, reported, silent):
    history = sound()
    stall(history, source)
    history.reported.append(reported)
    verdict = checker.check(history, 15)
    assert verdict.stalls
    assert (verdict.counts["silent_stalls"], verdict.passed) == (silent, not silent)


def test_a_backlog_that_moves_is_no_stall():
    history = sound()
    history.events = [each._replace(answered_at=0.05) for each in history.events]
    assert checker.check(history, 15).stalls == []


def test_a_producer_that_was_not_answered_is_no_stall():
    history = sound()
    stall(history)
    history.events = [each._replace(answered_at=max(each.due, 54)) for each in history.events]
    assert checker.check(history, 15).stalls == []


@pytest.mark.parametrize(("kind", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_found(kind, damage):
    history = sound()
    damage(history)
    verdict = checker.check(history, 15)
    assert not verdict.passed
    assert [name for name, count in verdict.counts.items() if count] == [kind]


@pytest.mark.parametrize(
    ("damage", "status"), [(lambda _: None, 0), (remove(EVENT), 1), (stall, 1)]
)
def test_the_command_exits_with_the_verdict(tmp_path, damage, status):
    history = sound()
    damage(history)
    history.save(saved := tmp_path / "history.json")
    done = subprocess.run(
        [sys.executable, "-m", "chaos", "--check", saved], cwd=ROOT, capture_output=True
    )
    assert done.returncode == status
    assert done.stdout.split()[-1] == (b"FAILED" if status else b"passed")


def test_the_seed_fixes_the_plan_and_it_holds_every_kind_of_fault():
    plan = faults.plan(7, 200, 12)
    assert plan == faults.plan(7, 200, 12) != faults.plan(8, 200, 12)
    planned = [each for phase in plan for lane in phase for each in lane]
    assert len(planned) == 200
    assert {(each.action, role) for each in planned for role in each.roles} == {
        (action, role)
        for action in ("kill", "pause", "cut")
        for role in ("worker", "scheduler", "ingress", "redis")
    }
