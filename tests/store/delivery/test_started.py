"""Who gets a message of an agent that is started when away: its session, or a worker."""

import os
import subprocess

import pytest

from dingbus.runtime import processes
from dingbus.store.agents import conversations, sessions
from dingbus.store.agents.sessions import Session
from dingbus.store.delivery import delivery
from dingbus.workers.turns import prompt
from dingbus.workers.turns.readiness import Survey
from tests.agents.helpers import emit, facts
from tests.harness import until
from tests.store.delivery.test_lanes import Worker
from tests.store.delivery.test_policy import HOUR, SECOND


@pytest.fixture
def ada(any_bus):
    any_bus.add_recipient(
        "ada", claude=True, dir="/", when_away="start", concurrency=4, remind_after="0.1s"
    )
    return any_bus


def leases(bus):
    return delivery.cycle(bus._store, "here", room=4).leases


def rung_for(session, token):
    return until(lambda: session.listen(token, "takes_over").unread)


def shown(session):
    notices, more = session.prompt("turn", is_ding=True, is_one_shot=False, room=8000, overhead=0)
    return [each.id for each in notices], more


def test_a_session_gets_nothing_that_a_started_turn_has_and_not_its_conversation(ada):
    running = emit(ada, "ada", 1, group="a")
    [lease] = until(lambda: leases(ada))
    conversations.record(ada._store, lease.messages, "in-use", [])
    inside = Session(ada._store, "ada", "in-use")
    inside.listen("first", "opens")
    later = emit(ada, "ada", 2, group="b")
    until(lambda: ada.trace(later).waits_until is None)
    assert (leases(ada), inside.listen("first", "goes_on").unread) == ([], 0)

    other = Session(ada._store, "ada", "other")
    assert rung_for(other, "second") == 1
    assert shown(other) == ([later], 0)
    assert facts(ada, running) == ["stored", "attempted"]


def test_a_turn_gets_no_more_than_its_prompt_shows_whole(ada, tmp_path):
    for number in range(50):
        emit(ada, "ada", number, body="a line of a report\n" * 200)
    [lease] = until(lambda: leases(ada))
    assert len(lease.messages) == 26
    text = prompt.for_turn("ada", lease.messages, tmp_path / "rest")
    assert (text.count("| a line of a report"), "cut short" in text) == (26 * 200, False)


def test_a_prompt_names_what_it_has_cut(ada, tmp_path):
    small, large = emit(ada, "ada", 1), emit(ada, "ada", 2, body="\n" * 99_000)
    text = prompt.for_turn("ada", [ada.read(each) for each in (small, large)], tmp_path / "rest")
    assert f"are cut short: {large}. " in text
    assert (tmp_path / "rest").read_text().count("\n| ") == 1 + 99_000


@pytest.mark.parametrize("ending", ["fails", "gives back"])
def test_what_a_turn_reads_by_itself_comes_again_unless_it_ends_well(ada, ending, monkeypatch):
    ids = [emit(ada, "ada", 1)]
    [lease] = until(lambda: leases(ada))
    monkeypatch.setenv("DINGBUS_STARTED", "ada")
    assert ada.read(*ids).state == "unread"
    if ending == "gives back":
        ada.release(*ids)
        ada.release(*ids)
        assert facts(ada, *ids).count("released") == 1
    report = delivery.Report(lease, *([[], ids, "no"] if ending == "fails" else [ids]))
    delivery.cycle(ada._store, "here", room=0, reports=[report])
    [again] = until(lambda: leases(ada))
    assert [each.id for each in again.messages] == ids


@pytest.mark.parametrize("is_in_mid_turn", [True, False])
def test_what_a_session_leaves_unread_goes_to_a_started_turn(ada, is_in_mid_turn):
    session = Session(ada._store, "ada", "terminal")
    session.listen("waiter", "opens")
    left = emit(ada, "ada", 1)
    rung_for(session, "waiter")
    if is_in_mid_turn:
        assert shown(session) == ([left], 0)
    session.report("closed")
    [lease] = until(lambda: ada.ls("ada") and leases(ada))  # A reader sweeps, and so reminds.
    assert (lease.is_turn, [each.id for each in lease.messages]) == (True, [left])


@pytest.mark.parametrize("first_back", ["waiter", "prompt", "another worker"])
def test_a_turn_keeps_its_messages_while_redis_is_away_but_not_once_it_is_dead(
    monkeypatch, first_back
):
    worker = Worker(monkeypatch)
    worker.declare(claude=True, dir="/", when_away="start")
    [message_id], session = worker.send("a1"), worker.session
    assert worker.start(2 * SECOND) == ["a1"]
    takes = {
        "waiter": lambda: session.listen("waiter", "takes_over").unread,
        "prompt": lambda: shown(session)[0],
        "another worker": lambda: leases(worker.bus),
    }[first_back]
    for _ in range(2):
        worker.now += HOUR
        assert not takes()
        assert worker.start(2 * SECOND) == []
    assert facts(worker.bus, message_id) == ["stored", "attempted"]

    worker.now += 4 * SECOND
    assert not takes()
    worker.now += 4 * SECOND
    assert takes()


def test_a_codex_session_is_closed_only_when_its_process_is_known_to_have_ended(any_bus):
    any_bus.add_recipient("ada", codex="auto", dir="/", when_away="start")
    store, left = any_bus._store, emit(any_bus, "ada", 1)
    with subprocess.Popen(["true"]) as ended:
        dead = processes.name_of(ended.pid)
    for process in (processes.name_of(os.getpid()), f"{ended.pid} elsewhere ", dead):
        session = Session(store, "ada", "thread", "codex", process)
        shown(session)
        session.bury("an earlier one")
        assert leases(any_bus) == []
        Survey(store, "here").look()
        assert bool(sessions.open_processes(store, "ada")) == (process != dead)
    [lease] = until(lambda: leases(any_bus))
    assert (lease.is_turn, [each.id for each in lease.messages]) == (True, [left])
