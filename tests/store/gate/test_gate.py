"""The gate through `Bus`, on Redis and on fakeredis."""

from datetime import timedelta

import pytest

from dingbus import Conflict, DingbusError, InvalidInput, Refused, TryAgain
from dingbus.store.gate import gate
from dingbus.store.recipients import recipients
from tests.harness import until


@pytest.fixture
def bus_with_ann(any_bus):
    any_bus.add_recipient("Ann")
    return any_bus


def event(event_id="1", **more):
    return {"recipient": "ann", "source": "monitor", "event_id": event_id, **more}


def test_a_replay_gets_the_first_receipt(bus_with_ann):
    first = bus_with_ann.emit(**event(body="disk 91%"))
    again = bus_with_ann.emit(**event(body="disk 91%", recipient="ANN"))
    assert (first.outcome, again.outcome) == ("created", "deduplicated")
    assert (again.message_id, again.accepted_at) == (first.message_id, first.accepted_at)
    assert again.recipient == "Ann"
    assert [message.id for message in bus_with_ann.ls("ann")] == [first.message_id]


def test_identities_are_not_ambiguous(bus_with_ann):
    one = bus_with_ann.emit("ann", source="a#b", event_id="c")
    other = bus_with_ann.emit("ann", source="a", event_id="b#c")
    assert other.outcome == "created"
    assert one.message_id != other.message_id


@pytest.mark.parametrize("other", [{"subject": "a", "body": "bc"}, {"subject": "ab", "body": "x"}])
def test_other_content_is_a_conflict(bus_with_ann, other):
    first = bus_with_ann.emit(**event(subject="ab", body="c"))
    with pytest.raises(Conflict) as refusal:
        bus_with_ann.emit(**event(**other))
    assert refusal.value.details["receipt"]["message_id"] == first.message_id

    kept = bus_with_ann.emit(**event(**other, on_conflict="keep-first"))
    assert (kept.outcome, kept.message_id) == ("deduplicated", first.message_id)
    assert "different content" in kept.warnings[0]
    assert bus_with_ann.read(first.message_id).body == b"c"


def test_a_batch_answers_each_envelope_in_order(bus_with_ann):
    outcomes = bus_with_ann.emit_many(
        [event("1"), event(""), event("1"), event("2", recipient="nobody"), "junk", event("3")]
    )
    assert [each.code if isinstance(each, DingbusError) else each.outcome for each in outcomes] == [
        "created", "invalid_input", "deduplicated", "unknown_recipient", "invalid_input", "created",
    ]  # fmt: skip


def test_a_batch_larger_than_one_call_keeps_its_order(bus_with_ann):
    ids = [str(number) for number in range(600)]
    bus_with_ann.emit_many(map(event, ids))
    assert [message.event_id for message in bus_with_ann.ls("ann")] == ids


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"event_id": ""}, "event_id: must not be empty"),
        ({"event_id": "é" * 257}, "512 bytes"),
        ({"source": "a\nb"}, "control characters"),
        ({"source": "mail:ann"}, "mail:"),
        ({"source": "dingbus:failed"}, "dingbus:"),
        ({"subject": "x" * 1001}, "1000 characters"),
        ({"subject": "\udcff"}, "subject"),
        ({"recipient": "a b"}, "is not a name"),
        ({"expires": "soon"}, "like 90s"),
        ({"priority": "urgent"}, "'high'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_stored(bus_with_ann, mistake, named):
    with pytest.raises(InvalidInput, match=named):
        bus_with_ann.emit(**{**event(), **mistake})
    assert bus_with_ann.ls("ann", all=True) == []


def test_any_text_and_bytes_come_back_as_they_were(bus_with_ann):
    subject, body = "a\x1fb\x1e\0\n€ %s", bytes(range(256))
    receipt = bus_with_ann.emit("ann", body, source="ü:% s", event_id="é" * 256, subject=subject)
    message = bus_with_ann.read(receipt.message_id)
    assert (message.subject, message.body, message.source) == (subject, body, "ü:% s")
    assert (message.sender, message.kind) == (None, "event")


def test_a_newer_event_supersedes_only_its_sources_unread(bus_with_ann):
    def emit(event_id, source="monitor"):
        return bus_with_ann.emit(**event(event_id, source=source, supersede="disk")).message_id

    bus_with_ann.read(emit("read"))
    emit("old"), emit("other", source="elsewhere"), emit("new")
    emit("old")  # A replay supersedes nothing.
    assert {each.event_id: each.state for each in bus_with_ann.ls("ann", all=True)} == {
        "read": "read", "old": "superseded", "other": "unread", "new": "unread",
    }  # fmt: skip


def test_a_delayed_event_never_supersedes_a_newer_one(bus_with_ann):
    newer = bus_with_ann.emit(**event("new", supersede="disk"))
    late = gate.accept(
        bus_with_ann._store, event("old", supersede="disk", subject="", body=b"", born=1)
    )
    assert [message.id for message in bus_with_ann.ls("ann")] == [newer.message_id]
    assert bus_with_ann.trace(late.message_id).message.state == "superseded"


def test_readers_apply_expiry_with_no_worker(bus_with_ann):
    brief = bus_with_ann.emit(**event("1", expires=timedelta(milliseconds=1)))
    lasting = bus_with_ann.emit(**event("2", expires="1h"))
    until(lambda: [each.id for each in bus_with_ann.ls("ann")] == [lasting.message_id])
    assert bus_with_ann.read(brief.message_id).state == "expired"


def test_a_full_inbox_refuses_for_now_but_not_a_replay(bus_with_ann):
    bus_with_ann.add_recipient("ann", max_unread=2)
    first, _, third = bus_with_ann.emit_many(map(event, "123"))
    assert isinstance(third, TryAgain)
    assert third.code == "inbox_full"
    assert bus_with_ann.emit(**event("1")).outcome == "deduplicated"
    bus_with_ann.read(first.message_id)
    assert bus_with_ann.emit(**event("3")).outcome == "created"


def test_a_receipt_warns_of_a_pause_and_of_a_missing_worker(any_bus):
    any_bus.add_recipient("ann", exec="true", host="far")
    assert "No worker is alive on far" in any_bus.emit(**event("1")).warnings[0]
    recipients.set_status(any_bus._store, "ann", "paused")
    assert "Ann is paused".lower() in any_bus.emit(**event("2")).warnings[0].lower()


def test_an_unknown_name_suggests_live_ones_only(any_bus):
    for name in ("Silber.pty", "silber.old", "unrelated"):
        any_bus.add_recipient(name)
    recipients.retire(any_bus._store, "silber.old")
    with pytest.raises(Refused) as refusal:
        any_bus.emit(**event(recipient="silber.pty-claude"))
    assert refusal.value.details["suggestions"] == ["Silber.pty"]


def test_a_held_message_does_not_displace_an_approved_one(bus_with_ann):
    bus_with_ann.add_recipient("ann", inbound="ask")
    bus_with_ann.approve(bus_with_ann.emit(**event("1", supersede="disk")).message_id)
    bus_with_ann.emit_many(event(each, supersede="disk") for each in "23")
    states = [each.state for each in bus_with_ann.ls("ann", all=True)]
    assert states == ["unread", "superseded", "held"]
