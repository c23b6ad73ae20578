"""What `Bus` offers beyond messages, and that it agrees with the commands."""

import inspect
import re

import fakeredis
import pytest
import redis

import dingbus
from dingbus import Bus, InvalidInput, Refused, Spooled, TryAgain
from dingbus.spool.backlog import backlog
from tests.ingress.helpers import event_ids


def emit(bus, event_id, recipient="ops", **options):
    return bus.emit(recipient, source="ci", event_id=event_id, **options)


def statuses(bus):
    return {each["name"]: each["status"] for each in bus.status().recipients}


@pytest.fixture
def away(tmp_path):
    return Bus(f"unix://{tmp_path}/nothing")


def test_pause_and_resume(any_bus):
    any_bus.add_recipient("ops")
    any_bus.pause("OPS")
    assert "ops is paused" in emit(any_bus, "1").warnings[0]
    assert statuses(any_bus) == {"ops": "paused", "postmaster": "active"}
    any_bus.resume("ops")
    assert emit(any_bus, "2").warnings == []
    with pytest.raises(Refused, match="Did you mean ops"):
        any_bus.pause("opss")


def test_retire_passes_everything_on_before_it_returns_and_restore_undoes_it(any_bus):
    any_bus.add_recipient("ops")
    any_bus.add_recipient("dev")
    ids = [str(number) for number in range(120)]  # More than a reader's step passes on.
    any_bus.emit_many({"recipient": "ops", "source": "ci", "event_id": each} for each in ids)
    any_bus.retire("ops", successor="dev")
    assert event_ids(any_bus, "dev") == ids
    with pytest.raises(Refused, match="Its successor is dev"):
        emit(any_bus, "new")

    any_bus.restore("ops")
    assert [emit(any_bus, each).outcome for each in ("0", "new")] == ["deduplicated", "created"]


def test_retire_says_what_the_successor_had_no_room_for(any_bus, caplog):
    any_bus.add_recipient("ops")
    any_bus.add_recipient("dev", max_unread=1)
    for event_id in "abc":
        emit(any_bus, event_id)
    any_bus.retire("ops", successor="dev")
    assert "2 messages will be forwarded once the successor has room" in caplog.text


def test_add_recipient_says_when_it_cuts_off_a_connected_agent(any_bus, caplog):
    any_bus.add_recipient("ada", claude=True)
    any_bus.add_recipient("ada", max_unread=5)
    assert caplog.text == ""
    any_bus.add_recipient("ada", exec="true")
    assert "`dingbus connect claude --as ada` brings it back" in caplog.text


def test_add_source_says_that_since_comes_too_late(any_bus, caplog):
    any_bus.add_recipient("ops")
    any_bus.add_source("hourly", to="ops", every="1h", since="2026-01-01")
    assert caplog.text == ""
    any_bus.add_source("hourly", to="ops", every="1h", since="2026-01-01")
    assert "counts only when a source is created" in caplog.text


def test_status_is_that_of_the_command(user, bus):
    bus.add_recipient("ops", exec="true")
    bus.add_source("nightly", to="ops", cron="0 0 1 1 *")
    emit(bus, "1")
    status = bus.status()
    moving = {"at": "", "memory": ""}
    assert status.to_json() | moving == user("status", "--json").json | moving
    assert [(each.check, each.outcome) for each in status.findings] == [
        ("workers", "fault"),
        ("scheduler", "fault"),
    ]


def test_spooled_events_go_first_once_redis_is_back(user, bus, away):
    bus.add_recipient("ops")
    with pytest.raises(TryAgain):
        emit(away, "lost")
    spooled = emit(away, "1", spool=True, wait="1m")
    assert (type(spooled), spooled.outcome, spooled.message_id) == (Spooled, "spooled", None)
    assert "is not available" in spooled.warnings[0]
    envelopes = [{"recipient": "ops", "source": "ci", "event_id": each} for each in ("2", "", "3")]
    outcomes = away.emit_many(iter(envelopes), spool=True)
    assert list(map(type, outcomes)) == [Spooled, InvalidInput, Spooled]

    assert emit(bus, "4", spool=True).outcome == "created"
    assert event_ids(bus, "ops") == list("1234")
    emit(away, "5", spool=True)
    assert bus.emit_many(envelopes[:1], spool=True)[0].outcome == "deduplicated"
    assert event_ids(bus, "ops") == list("12345")


def test_a_refusal_is_raised_and_not_spooled(user, bus):
    bus.add_recipient("ops", max_unread=1)
    emit(bus, "1")
    with pytest.raises(TryAgain, match="its limit"):
        emit(bus, "2", spool=True)
    with pytest.raises(Refused):
        emit(bus, "2", "nobody", spool=True)
    assert backlog(user.home)["spooled"] == 0


def test_neither_a_fake_bus_nor_a_plain_emit_touches_the_spool(user, bus, away):
    emit(away, "real", spool=True)
    fake = Bus(fakeredis.FakeRedis(server=fakeredis.FakeServer()))
    for each, spool in ((fake, True), (bus, False)):
        each.add_recipient("ops")
        emit(each, "1", spool=spool)
    assert backlog(user.home)["spooled"] == 1
    assert fake.status().findings == []


@pytest.mark.parametrize("kind", ["redis", "redis with RESP3", "fakeredis"])
def test_a_client_that_decodes_responses_works_and_goes_on_decoding(server, kind):
    if kind == "fakeredis":
        client = fakeredis.FakeRedis(server=fakeredis.FakeServer(), decode_responses=True)
    else:
        protocol = 2 if kind == "redis" else 3
        client = redis.Redis.from_url(server.url, decode_responses=True, protocol=protocol)
    bus, body = Bus(client), b"\xff\x00 not text"
    bus.add_recipient("ops")
    bus.add_recipient("dev")
    receipt = emit(bus, "é", body=body)
    assert emit(bus, "é", body=body).outcome == "deduplicated"
    assert [each.id for each in bus.ls("ops", event_id="é")] == [receipt.message_id]
    assert [each.body for each in bus.wait("ops", timeout=0)] == [body]
    assert bus.wait("dev", timeout=0.01) == []
    sent = bus.send("ops", "hello", sender="dev")
    bus.reply(sent.message_id, "hi", sender="ops")
    assert len(bus.thread(sent.message_id)) == 2
    bus.retire("ops", successor="dev")
    assert body in [each.body for each in bus.next("dev", invocation="1")]
    assert statuses(bus)["ops"] == "retired"
    assert client.echo("mine") == "mine"


def test_every_type_that_a_method_returns_is_exported():
    methods = [each for name, each in vars(Bus).items() if not name.startswith("_")]
    returned = " ".join(str(inspect.signature(each).return_annotation) for each in methods)
    named = set(re.findall(r"dingbus\.[\w.]+\.(\w+)", returned))
    assert {"Trace", "Spooled", "Status"} <= named
    assert named | {"Fact", "Finding"} <= set(dingbus.__all__)
