"""The spool under a clock that goes back, a power cut and a full disk."""

import errno
import fcntl
import json
import os
import time

import pytest

from dingbus.errors import TryAgain
from dingbus.model.envelope import validate
from dingbus.spool import steady_drain
from dingbus.spool.disk import SpoolDisk
from dingbus.spool.spool import Spool
from tests.ingress.helpers import event_ids
from tests.staging import beat

HOUR = 3600


@pytest.fixture
def store(bus):
    bus.add_recipient("ops")
    return bus._store


@pytest.fixture
def spool(user):
    return Spool(user.home)


@pytest.fixture
def set_clock(monkeypatch):
    true_time = time.time_ns
    return lambda error: monkeypatch.setattr(time, "time_ns", lambda: true_time() + error * 10**9)


def put(spool, *names, **fields):
    fields = {"recipient": "ops", "source": "timer", **fields}
    spool.put([validate({**fields, "event_id": name}) for name in names], "away")


def files(spool):
    return sorted((spool.disk.waiting / "ops").iterdir())


@pytest.mark.parametrize("drains_between", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "drain"),
    [(0, -HOUR, -HOUR), (0, -HOUR, 0), (HOUR, 0, 0), (0, -HOUR, HOUR), (-HOUR, -2 * HOUR, 0)],
)
def test_the_order_of_spooling_decides(
    bus, spool, store, set_clock, first, second, drain, drains_between
):
    set_clock(first)
    put(spool, "firing", supersede="disk")
    if drains_between:
        spool.drain(store)
    set_clock(second)
    put(spool, "resolved", supersede="disk")
    set_clock(drain)
    spool.drain(store)
    assert event_ids(bus, "ops") == ["resolved"]


def test_a_clock_that_went_back_shortens_no_deadline(bus, spool, store, set_clock):
    put(spool, "before")
    set_clock(-HOUR)
    put(spool, "after", expires="10m")
    set_clock(0)
    spool.drain(store)
    assert event_ids(bus, "ops") == ["before", "after"]


def test_a_clock_that_was_ahead_lets_nothing_supersede_a_newer_message(
    bus, spool, store, set_clock
):
    set_clock(HOUR)
    put(spool, "oldest", supersede="disk")
    set_clock(-60)
    put(spool, "older", supersede="disk")
    set_clock(0)
    bus.emit("ops", source="timer", event_id="newest", supersede="disk")
    spool.drain(store)
    assert event_ids(bus, "ops") == ["newest"]


def test_files_of_the_first_release_drain_in_order_even_with_blank_lines(bus, spool, store):
    folder, now = spool.disk.waiting / "ops", store.now()
    folder.mkdir(parents=True)
    for number, (name, born) in enumerate([("firing", now), ("resolved", now - HOUR * 1000)]):
        event = {"recipient": "ops", "source": "timer", "event_id": name, "supersede": "disk"}
        line = json.dumps({"born": born, **event, "subject": "", "body": ""}) + "\n"
        (folder / f"{now * 10**6 + number:020}-1-{len(line)}.jsonl").write_text(line + "\r\n")
    assert spool.drain(store) == 2
    assert event_ids(bus, "ops") == ["resolved"]


@pytest.mark.parametrize("ledger", [b"", b"\0" * 42])
def test_the_order_outlasts_a_power_cut_that_resets_the_clock(bus, spool, store, set_clock, ledger):
    put(spool, "before")
    (spool.disk.folder / "ledger").write_bytes(ledger)
    set_clock(-HOUR)
    put(spool, "after")
    spool.drain(store)
    assert event_ids(bus, "ops") == ["before", "after"]


@pytest.mark.parametrize(("lines_left", "says"), [(0, "empty. It has lost 2"), (1, "has lost 1")])
def test_a_file_that_was_cut_short_is_named_with_its_fix(user, bus, spool, store, lines_left, says):
    put(spool, "1", "2")
    [path] = files(spool)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:lines_left]))
    put(spool, "3")
    spool.drain(store)

    assert event_ids(bus, "ops") == ["1"] * lines_left + ["3"]
    [alert] = bus.wait("postmaster", timeout=0)
    assert says in alert.text
    [fault] = [each for each in user("doctor", "--json", status=1).lines if "host" in each]
    assert says in fault["message"]
    assert "spool/lost" in fault["fix"]
    [note] = spool.disk.lost.iterdir()
    note.unlink()
    user("doctor")


def test_a_role_notices_a_drain_that_is_frozen(bus, spool, store, monkeypatch):
    monkeypatch.setattr(steady_drain, "SECONDS_OF_PATIENCE", 0)
    put(spool, "1")
    drain = steady_drain.SteadyDrain(spool, store)
    with (spool.disk.folder / "draining").open("a") as frozen:
        fcntl.flock(frozen, fcntl.LOCK_EX)
        drain.make_pass()
        with pytest.raises(TryAgain, match="gets nowhere"):
            drain.make_pass()
    drain.make_pass()
    assert event_ids(bus, "ops") == ["1"]


def test_what_waits_for_a_rate_limit_is_a_fault_only_without_an_ingress(user, bus):
    SpoolDisk(user.home / "excess").add({"github": [b"{}\n"]}, share=1)
    beat(bus, "worker", "here")
    assert "behind a route's rate limit" in user("doctor", status=1).out
    beat(bus, "ingress", "here")
    user("doctor")


def test_a_full_disk_is_named_and_leaves_no_part_of_a_file(spool, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    put(spool, "1")
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(TryAgain, match="is full: free some space"):
        put(spool, "2")
    assert len(files(spool)) == 1


@pytest.mark.parametrize(("refusal", "plain_syncs"), [(None, 0), (errno.ENOTSUP, 3)])
def test_where_there_is_a_full_sync_it_is_used(spool, monkeypatch, refusal, plain_syncs):
    put(spool, "1")
    full, plain = [], []

    def control(descriptor, command):
        full.append(command)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", plain.append)
    put(spool, "2")
    assert (full, len(plain)) == ([51] * 3, plain_syncs)
