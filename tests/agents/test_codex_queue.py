"""What the worker asks of `codex`, shown by a script of that name which logs its arguments."""

import os

import pytest

from dingbus.model import sentence
from dingbus.store.agents.sessions import Session
from tests.agents.helpers import emit, facts
from tests.harness import until


@pytest.fixture
def queued(user, scratch):
    script, log = scratch / "codex", scratch / "queued"
    script.write_text(
        '#!/bin/sh\n[ "$2" = --thread=gone ] && echo No session >&2 && exit 1\n'
        f'echo "$*" >> {log}\n'
    )
    script.chmod(0o755)
    log.touch()
    user.start_worker(env={"PATH": f"{scratch}{os.pathsep}{user.env['PATH']}"})
    return lambda: log.read_text().splitlines()


def deliver(bus, event_id):
    message_id = emit(bus, "ada", event_id)
    until(lambda: "delivered" in facts(bus, message_id), pause=0.1)


def test_one_ding_is_queued_for_all_that_comes_before_it_is_taken(queued, bus):
    bus.add_recipient("ada", codex="auto")
    session = Session(bus._store, "ada", "--thread-1")
    session.report("finished")
    session.report("closed")
    deliver(bus, 1)
    deliver(bus, 2)
    assert queued() == [f"queue --thread=--thread-1 --message={sentence.announcing(1, 'ada')}"]
    session.report("finished")
    deliver(bus, 3)
    assert len(queued()) == 2


def test_a_thread_that_codex_does_not_know_fails_in_its_words(queued, bus):
    bus.add_recipient("ada", codex="gone", max_attempts=1)
    emit(bus, "ada", 1)
    [alert] = until(lambda: bus.ls("postmaster"))
    assert "codex queue: exit 1: No session" in bus.read(alert.id).text
    assert queued() == []
