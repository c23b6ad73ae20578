"""`emit --spool`, and what a drain does with what it finds."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dingbus.errors import RedisAway, TryAgain
from dingbus.model.envelope import validate
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from dingbus.store.backend.store import Store
from tests.harness import until
from tests.ingress.helpers import event_ids
from tests.proxy import relay


@pytest.fixture(autouse=True)
def _recipients(bus):
    bus.add_recipient("ops")
    bus.add_recipient("dev")


@pytest.fixture
def away(tmp_path):
    return {"DINGBUS_URL": f"unix://{tmp_path}/nothing"}


@pytest.fixture
def spool(user):
    return Spool(user.home)


@pytest.fixture
def store(server):
    return Store.open(server.url)


def emit(user, event_id, *arguments, **options):
    named = ("--source", "timer", "--event-id", event_id, "--json")
    return user(*named, *arguments, program="emit", **options)


def envelope(event_id, recipient="ops", **fields):
    return validate({"recipient": recipient, "source": "timer", "event_id": event_id, **fields})


def test_the_next_emit_drains_first(user, bus, away):
    assert emit(user, "0", "ops", env=away, status=75).json["error"] == "redis_away"
    spooled = emit(user, "1", "ops", "dev", "--spool", stdin=b"\xff\x00raw", env=away).lines
    assert [(each["outcome"], each["recipient"]) for each in spooled] == [
        ("spooled", "ops"),
        ("spooled", "dev"),
    ]
    assert emit(user, "2", "ops", "--spool").json["outcome"] == "created"

    assert (event_ids(bus, "ops"), event_ids(bus, "dev")) == (["1", "2"], ["1"])
    assert bus.read(bus.ls("dev")[0].id).body == b"\xff\x00raw"
    assert backlog(user.home)["spooled"] == 0


def test_a_refusal_that_the_caller_can_hear_is_not_spooled_and_loads_no_spool(user):
    result = emit(user, "1", "nobody", "--spool", status=3, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.json["error"] == "unknown_recipient"
    assert not (user.home / "spool").exists()
    assert ("spool.outcome" in result.err, "spool.disk" in result.err) == (True, False)


def test_a_batch_is_spooled_line_by_line(user, bus, spool, store, away):
    lines = '{"event_id": "a"}\n{oops\n{"event_id": "b", "recipient": "dev"}\n'
    result = emit(user, "x", "ops", "--batch", "--spool", stdin=lines, env=away, status=2)
    answers = [each.get("outcome") or each["error"] for each in result.lines]
    assert answers == ["spooled", "invalid_json", "spooled"]
    assert spool.drain(store) == 2
    assert (event_ids(bus, "ops"), event_ids(bus, "dev")) == (["a"], ["b"])


def test_a_command_runs_once_although_redis_is_away(user, bus, away):
    command = ("ops", "--spool", "--", "sh", "-c", "echo ran >> runs; echo output")
    outcomes = [emit(user, "1", *command, env=env).json["outcome"] for env in (away, away, {})]
    assert outcomes == ["spooled", "spooled", "deduplicated"]
    assert (user.folder / "runs").read_text() == "ran\n"
    assert bus.read(bus.ls("ops")[0].id).text == "output\n"


def test_a_full_spool_is_a_temporary_refusal(user, away):
    env = {**away, "DINGBUS_SPOOL_MIB": "1"}
    refusal = emit(user, "1", "ops", "--spool", stdin=b"x" * 2**20, env=env, status=75).json
    assert refusal["error"] == "spool_full"
    assert backlog(user.home)["spooled"] == 0


def test_a_broken_spool_does_not_cost_an_emit_its_event(user, away):
    user.home.mkdir()
    (user.home / "spool").write_text("not a folder")
    assert "not drained" in emit(user, "1", "ops").err
    assert emit(user, "2", "ops", "--spool", env=away, status=75).json["error"] == "spool_unusable"
    assert backlog(user.home)["errors"]


def test_one_unusable_folder_in_the_spool_holds_up_no_other(user, bus, spool, store):
    spool.put([envelope("1")], "away")
    (user.home / "spool" / "waiting" / "dev").write_text("not a folder")
    assert backlog(user.home)["spooled"] == 1
    with pytest.raises(TryAgain, match="waiting/dev"):
        spool.drain(store)
    assert event_ids(bus, "ops") == ["1"]


def test_up_drains_the_spool(user, bus, spool):
    spool.put([envelope("1")], "away")
    user.start("up")
    until(lambda: event_ids(bus, "ops") == ["1"])


@pytest.mark.parametrize("clock_error", [0, -7200, 7200])
def test_it_keeps_its_deadline_and_never_supersedes_a_newer_message(
    bus, spool, store, monkeypatch, clock_error
):
    true_time = time.time_ns

    def set_clock(seconds):
        monkeypatch.setattr(time, "time_ns", lambda: true_time() + seconds * 10**9)

    set_clock(clock_error - 600)
    old = [envelope("late", expires="5m"), envelope("in time", expires="1h")]
    spool.put([*old, envelope("older", supersede="disk")], "away")
    set_clock(clock_error)
    bus.emit("ops", source="timer", event_id="newer", supersede="disk")
    spool.drain(store)
    assert event_ids(bus, "ops") == ["newer", "in time"]


def test_what_the_gate_refuses_is_kept_with_its_reason_and_raises_an_alert(user, bus, spool, store):
    spool.put([envelope("1", "nobody", body="precious"), envelope("1")], "away")
    spool.drain(store)

    assert event_ids(bus, "ops") == ["1"]
    [kept] = (user.home / "spool" / "refused").glob("*.jsonl")
    assert json.loads(kept.read_text())["body"] == "precious"
    assert "unknown_recipient" in kept.with_suffix(".txt").read_text()
    assert [alert.source for alert in bus.ls("postmaster")] == ["dingbus:refused"]


def test_a_damaged_line_is_kept_and_stops_no_other(user, bus, spool, store):
    spool.put([envelope("1"), envelope("2"), envelope("3")], "away")
    [path] = (user.home / "spool" / "waiting" / "ops").iterdir()
    path.write_bytes(path.read_bytes().replace(b'"2"', b"\0\0\0"))
    spool.drain(store)
    assert event_ids(bus, "ops") == ["1", "3"]
    assert (backlog(user.home)["refused"], len(bus.ls("postmaster"))) == (1, 1)


def test_a_drain_that_loses_its_replies_is_safe_to_repeat(server, bus, spool, store):
    def lose_the_gates_reply(data, forward):
        reply = forward(data)
        return None if b"created" in reply else reply

    spool.put([envelope("1"), envelope("2")], "away")
    with relay(server, lose_the_gates_reply) as url, pytest.raises(RedisAway):
        spool.drain(Store.open(url))
    assert spool.drain(store) == 2
    assert event_ids(bus, "ops") == ["1", "2"]


def test_several_may_write_and_drain_at_once(user, bus, store):
    def write_and_drain(writer):
        for number in range(25):
            Spool(user.home).put([envelope(f"{writer}-{number:02}")], "away")
            Spool(user.home).drain(store)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_drain, range(4)))
    Spool(user.home).drain(store)
    arrived = event_ids(bus, "ops")
    for writer in range(4):
        own = [each for each in arrived if each.startswith(f"{writer}-")]
        assert own == [f"{writer}-{number:02}" for number in range(25)]


def test_a_file_is_synced_then_renamed_then_its_folder_is_synced(user, spool, monkeypatch):
    """A kill cannot show this: the page cache outlives the process."""
    spool.put([envelope("1")], "away")
    folder, synced = user.home / "spool" / "waiting" / "ops", []

    def record(descriptor):
        synced.append((os.fstat(descriptor).st_ino, len(list(folder.iterdir()))))

    monkeypatch.setattr(os, "fsync", record)
    spool.put([envelope("2")], "away")
    assert synced.pop(0) == ((user.home / "spool" / "ledger").stat().st_ino, 1)
    assert synced == [(max(folder.iterdir()).stat().st_ino, 1), (folder.stat().st_ino, 2)]
