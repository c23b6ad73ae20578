"""A message that appears later."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dingbus import InvalidInput
from dingbus.store import keys
from dingbus.store.stats import stats
from tests.harness import json_lines, until
from tests.staging import fill
from tests.store.backup import checks

EVENT = ("emit", "ann", "--source=s", "--event-id=1", "--json")
FAR = datetime(2999, 1, 4, 9, tzinfo=UTC)


@pytest.fixture
def ann(any_bus):
    any_bus.add_recipient("ann")
    return any_bus


def emit(bus, event_id, **options):
    return bus.emit("ann", source="s", event_id=str(event_id), **options).message_id


def states(bus, name="ann"):
    return [each.state for each in bus.ls(name, all=True)]


def test_it_is_out_of_sight_until_its_time(ann):
    later = emit(ann, 1, delay="2h", expires="10m")
    assert ann.ls("ann") == ann.wait("ann", timeout=0) == ann.next("ann", invocation="1") == []
    [message] = ann.ls("ann", scheduled=True)
    assert (message.id, message.state, ann.read(later).state) == (later, "scheduled", "scheduled")
    assert message.appears_at - message.created_at == timedelta(hours=2)
    assert message.expires_at - message.appears_at == timedelta(minutes=10)
    assert emit(ann, 1, delay="1h") == later


def test_it_appears_with_no_worker_and_its_age_starts_then(ann):
    sent = emit(ann, 1, delay=0.2)
    [message] = ann.wait("ann", timeout=60)
    assert (message.id, message.state) == (sent, "unread")
    history = ann.trace(sent).history
    assert [fact.what for fact in history] == ["stored", "scheduled", "appeared"]
    assert history[-1].at >= message.appears_at
    assert stats.counts(ann._store, ["ann"])[0].oldest_waiting_at == message.appears_at


def test_a_burst_appears_whole_at_the_first_look_and_a_full_inbox_takes_it(bus, server):
    bus.add_recipient("ann", max_unread=1)
    emit(bus, "now")
    fill(bus, "ann", 1_001, delay=0.05)
    [(_, last)] = server.client.zrange(keys.SCHEDULE + "ann", -1, -1, withscores=True)
    until(lambda: bus._store.now() > last)
    assert len(bus.ls("ann", unread=True)) == 1_002
    assert server.client.keys(keys.DATA + "schedule*") == []


def test_its_ding_comes_at_its_time_and_not_behind_the_scheduled(user, bus, tmp_path):
    bus.add_recipient("ann", exec="cat >> dings.jsonl", alert_after="1s")
    fill(bus, "ann", 2_000, source="far", delay="1d")
    user.start_worker()
    assert user(*EVENT, "--delay=500ms", "--wait=60s").json["state"] == "scheduled"
    [ding] = until(lambda: json_lines(tmp_path / "dings.jsonl"))
    started = next(fact for fact in bus.trace(ding["id"]).history if fact.what == "attempted")
    assert started.at >= datetime.fromisoformat(ding["appears_at"])


def test_it_can_be_withdrawn_archived_and_superseded(ann):
    ann.withdraw(emit(ann, 1, delay="1h"))
    ann.archive(emit(ann, 2, delay="1h"))
    emit(ann, 3, delay="1h", supersede="key")
    emit(ann, 4, delay=0.05, supersede="key")
    ann.wait("ann", timeout=60)
    emit(ann, 5, supersede="key")
    assert states(ann) == ["withdrawn", "archived", "superseded", "superseded", "unread"]
    assert ann._store.client.keys(keys.DATA + "schedule*") == []


def test_a_time_in_the_past_means_now_and_expires_takes_a_time(ann):
    emit(ann, 1, at="2020-01-01", expires="1h")
    emit(ann, 2, expires="2020-01-01 9:00")
    emit(ann, 3, expires=FAR)
    assert states(ann) == ["unread", "expired", "unread"]
    assert ann.ls("ann")[-1].expires_at == FAR


def test_a_receipt_warns_of_a_message_that_expires_before_it_appears(ann):
    def warnings(event_id, **options):
        return " ".join(ann.emit("ann", source="s", event_id=event_id, **options).warnings)

    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert "will never see it" in warnings("1", delay="2d", expires=tomorrow)
    assert "will never see it" in warnings("2", expires="2020-01-01")
    assert warnings("3", delay="2h", expires=tomorrow) == ""
    assert warnings("4", delay="2d", expires="1h") == ""


def test_a_held_one_is_scheduled_once_it_is_approved(ann):
    ann.add_recipient("ann", inbound="ask")
    early, late = emit(ann, 1, at=FAR), emit(ann, 2, delay=0.001)
    until(lambda: ann._store.now() > ann.trace(late).message.created_at.timestamp() * 1000 + 2)
    assert states(ann) == ["held", "held"]
    assert [ann.approve(each).state for each in (early, late)] == ["scheduled", "unread"]


def test_a_successor_gets_it_with_its_times(ann):
    ann.add_recipient("bob")
    emit(ann, 1, at=FAR, expires="1h", group="g")
    ann.retire("ann", successor="bob")
    [copy] = ann.ls("bob", scheduled=True)
    assert (copy.appears_at, copy.expires_at, copy.group) == (FAR, FAR + timedelta(hours=1), "g")


def test_it_appears_after_an_export_and_an_import(bus):
    bus.add_recipient("ann")
    sent = emit(bus, 1, at=FAR)
    lines = json.loads(json.dumps(checks.exported(bus)).replace("2999-01-04", "2020-01-04"))
    bus._store.client.flushall()
    checks.import_lines(bus, lines)
    assert [(each.id, each.state) for each in bus.ls("ann")] == [(sent, "unread")]


def test_an_agent_reminds_itself_in_its_own_zone(user, bus):
    bus.add_recipient("ann")
    reminder = ("send", "ann", "--as=ann", "--body=look", "--at", "2999-01-04 10:00")
    assert user(*reminder, env={"TZ": "Europe/Berlin"}).out.startswith("scheduled ")
    assert bus.ls("ann", scheduled=True)[0].appears_at == FAR
    assert " in " in user("ls", "ann", "--scheduled").out


def test_the_spool_and_a_batch_keep_its_times(user, bus, tmp_path):
    bus.add_recipient("ann")
    lines = [{"event_id": 1}, {"event_id": 2, "at": str(FAR), "expires": "2999-01-05T00:00Z"}]
    batch = ("emit", "ann", "--source=s", "--batch", "--spool", "--delay=1h")
    away = {"DINGBUS_URL": f"unix://{tmp_path}/nothing"}
    user(*batch, stdin="\n".join(map(json.dumps, lines)), env=away)
    user.start_worker()
    first, second = until(lambda: (found := bus.ls("ann", scheduled=True))[1:] and found)
    assert timedelta(minutes=50) < first.appears_at - first.created_at < timedelta(hours=1)
    assert (second.appears_at, second.expires_at) == (FAR, FAR + timedelta(hours=15))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--delay=2"], "give it a unit"),
        (["--delay=1M"], "minutes or months"),
        (["--at=tomorrow"], "is not a time"),
        (["--at=2027-02-30"], "day is out of range"),
        (["--at=9999-01-01"], "between the years"),
        (["--expires=04/01/2027"], "is not a time"),
        (["--delay=1h", "--at=2999-01-01"], "not both"),
        (["--at=2999-01-02", "--expires=2999-01-01"], "would never appear"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_is_stored(user, bus, flags, cause):
    bus.add_recipient("ann")
    assert cause in user(*EVENT, *flags, status=2).json["message"]
    assert states(bus) == []


def test_ls_takes_one_choice(ann):
    with pytest.raises(InvalidInput, match="Choose one"):
        ann.ls("ann", scheduled=True, unread=True)
