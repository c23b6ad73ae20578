"""Several takers on one inbox."""

import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from dingbus import Bus, InvalidInput, Refused
from dingbus.operations.consumer import Consumer
from dingbus.store import keys
from dingbus.store.inbox import signals
from tests.agents.helpers import emit, facts
from tests.harness import ROOT, RedisServer, until
from tests.store.backup import checks


@pytest.fixture
def ada(any_bus, monkeypatch):
    monkeypatch.setattr(signals, "_SECONDS_BETWEEN_SWEEPS", 3600)  # Only a signal ends a wait.
    any_bus.add_recipient("ada")
    return any_bus


def taken(bus, invocation, **terms):
    return [each.id for each in bus.next("ada", invocation=invocation, **terms)]


def fill(bus, size, start=0, **options):
    batch = [
        {"recipient": "ada", "source": "s", "event_id": str(start + number), **options}
        for number in range(size)
    ]
    return [each.message_id for each in bus.emit_many(batch)]


def test_taking_keeping_and_giving_back_at_the_command_line(user, bus):
    bus.add_recipient("ada")
    first = emit(bus, "ada", 1)
    assert user("next", "ada", "--invocation=a", "--lease=1ms", "--json").json["id"] == first
    assert user("next", "ada", "--invocation=b", "--wait=30s", "--json").json["id"] == first
    for command in ("extend", "release"):
        late = user(command, first, "--invocation=a", "--json", status=3)
        assert late.json["error"] == "lease_lost"
    assert user("extend", first, "--lease=1h").out == f"extended {first}\n"
    assert user("next", "ada", "--invocation=c", "--wait=10ms").out == ""
    assert user("release", first).out == f"unread {first}\n"
    assert taken(bus, "c") == [first]
    assert facts(bus, first)[1:] == ["admitted", "admitted", "extended", "released", "admitted"]


@pytest.mark.parametrize("how", ["release", "retry", "shorten", "finish the one before"])
def test_a_waiting_taker_gets_what_becomes_free(ada, how):
    first, second = fill(ada, 2, group="g")
    assert taken(ada, "a", lease="1h") == [first]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(taken, ada, "b", wait=30)
        until(lambda: ada._store.client.exists(keys.WAITED_FOR))
        if how == "shorten":
            ada.extend(first, lease="20ms")
        else:
            getattr(ada, how, ada.archive)(first)
        assert waiting.result(20) == [second if how == "finish the one before" else first]


def test_a_released_message_gets_another_ding(user, bus, tmp_path):
    bus.add_recipient("ada", exec="echo >> dings")
    user.start_worker()
    first = bus.emit("ada", source="s", event_id="1", wait=30).message_id
    bus.read(first)
    assert bus.release(first).state == "unread"
    until(lambda: facts(bus, first).count("delivered") == 2)
    assert (tmp_path / "dings").read_text() == "\n\n"


def test_a_read_message_that_is_released_waits_as_it_did(ada):
    ada.add_recipient("bob")
    mail = ada.send("ada", "hello", sender="bob", expires="1h", wait=0).message_id
    old = emit(ada, "ada", 1, supersede="k")
    for each in (mail, old):
        ada.read(each)
    emit(ada, "ada", 2, supersede="k")
    assert [ada.release(each).state for each in (mail, old)] == ["unread", "superseded"]
    assert ada._store.client.zscore(keys.EXPIRY, mail)
    assert ada._store.client.hvals(keys.MAIL_UNREAD + "ada") == [b"1"]


def test_what_cannot_be_kept_or_given_back_says_why(ada):
    free, archived, read = fill(ada, 3)
    ada.archive(archived)
    ada.read(read)
    assert ada.release(free).state == "unread"
    with pytest.raises(Refused, match="is not taken"):
        ada.extend(free)
    with pytest.raises(Refused, match="is archived"):
        ada.release(archived)
    for lease in (0, "8d", "soon"):
        with pytest.raises(InvalidInput, match="lease"):
            ada.next("ada", invocation="a", lease=lease)
    ada.retire("ada")
    with pytest.raises(Refused, match="retired"):
        ada.release(read)


def test_a_group_keeps_its_order_whatever_the_priorities_and_whoever_joins(ada):
    first, urgent = emit(ada, "ada", 1, group="g"), emit(ada, "ada", 2, group="g", priority="high")
    other = emit(ada, "ada", 3, group="g 2")
    assert taken(ada, "a") == [first, other]
    ada.read(first)
    assert taken(ada, "b") == [urgent]
    ada.release(first)
    assert taken(ada, "c") == []
    ada.release(urgent)
    assert taken(ada, "c") == [first]


def test_a_groups_backlog_is_skipped_and_not_walked(bus, server):
    bus.add_recipient("ada")
    wanted = fill(bus, 6_000, group="slow")[:1] + fill(bus, 1, 6_000)
    fill(bus, 6_000, 10_000, group="slow")
    wanted += fill(bus, 2, 20_000, group="other")[:1]
    server.client.config_resetstat()
    assert taken(bus, "a") == wanted
    assert server.client.info("stats")["total_commands_processed"] < 1_000


def test_any_number_of_leases_hides_no_free_message(bus):
    bus.add_recipient("ada")
    ids = fill(bus, 5_300)
    bus._store.client.hset(keys.TAKEN + "ada", mapping=dict.fromkeys(ids[:-1], bus._store.now()))
    assert taken(bus, "a") == ids[-1:]


def test_a_lease_and_its_taker_survive_a_restore(bus):

    bus.add_recipient("ada")
    first, second = fill(bus, 2, group="g")
    taken(bus, "a", lease="1h")
    with RedisServer() as other, Bus(other.url) as restored:
        checks.import_lines(restored, checks.exported(bus))
        assert taken(restored, "b") == []
        restored.release(first, invocation="a")
        restored.archive(first)
        assert taken(restored, "b") == [second]


def test_a_consumer_leaves_alone_what_is_finished_or_anothers(ada):
    first = emit(ada, "ada", 1, body="x" * 10_000)
    lapsed, holding = Consumer("ada", "1ms", 0), Consumer("ada", "1h", None)
    run = ada._store.run
    run(lapsed.take())
    held = run(holding.take())
    assert (held.id, len(held.body)) == (first, 10_000)
    run(lapsed.renew())
    run(lapsed.let_go())
    assert taken(ada, "c") == []
    ada.archive(first)
    run(holding.let_go())
    assert ada.trace(first).message.state == "archived"


def test_copies_of_the_example_loop_share_an_inbox(user, bus, tmp_path):
    bus.add_recipient("ada")
    fill(bus, 6)
    # No run ends before all three copies are in one.
    agent = 'echo "$0 $(tail -1)" >> seen; until [ $(wc -l < seen) -ge 3 ]; do sleep 0.05; done'
    for copy in "abc":
        user.start("ada", "sh", "-c", agent, copy, program=ROOT / "workers" / "agent-loop.sh")
    until(lambda: not bus.ls("ada", unread=True))
    runs = [line.split(" ", 1) for line in (tmp_path / "seen").read_text().splitlines()]
    assert {copy for copy, _ in runs} == set("abc")
    assert list(Counter(message for _, message in runs).values()) == [1] * 6


def test_a_loop_that_is_stopped_finishes_its_run_and_takes_no_more(user, bus, tmp_path):
    bus.add_recipient("ada")
    first = emit(bus, "ada", 1)
    agent = ("sh", "-c", "touch began; until [ -e go ]; do sleep 0.05; done")
    loop = partial(user.start, "ada", *agent, program=ROOT / "workers" / "agent-loop.sh")
    busy = loop()
    until((tmp_path / "began").exists)
    idle = loop(stderr=subprocess.PIPE)
    until(lambda: bus._store.client.exists(keys.WAITED_FOR))
    busy.terminate()
    idle.terminate()
    idle.communicate(timeout=20)  # It ends once no `next` holds the pipe.
    (tmp_path / "go").touch()
    busy.wait(20)
    assert bus.trace(first).message.state == "read"
