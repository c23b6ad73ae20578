"""What becomes of a retired recipient's mail, on Redis and on fakeredis."""

import pytest

from dingbus import InvalidInput, Refused
from dingbus.store.recipients import recipients


@pytest.fixture
def old_id(any_bus):
    for name in ("old", "new", "boss"):
        any_bus.add_recipient(name)
    return emit(any_bus, "old", priority="high", expires="1h").message_id


def emit(bus, to, body="body", event_id="1", **options):
    return bus.emit(to, body, source="ci", event_id=event_id, subject="subject", **options)


def retire(bus, name, successor=None):
    recipients.retire(bus._store, name, successor)


def state(bus, message_id):
    return bus.trace(message_id).message.state


def test_unread_mail_is_forwarded_under_its_own_identity(any_bus, old_id):
    any_bus.read(emit(any_bus, "old", event_id="already read").message_id)
    retire(any_bus, "old", "new")
    [copy] = any_bus.ls("new")
    original = any_bus.trace(old_id)
    assert (original.history[-1].what, original.history[-1].detail) == ("forwarded", copy.id)
    assert (copy.source, copy.event_id, copy.priority) == ("ci", "1", "high")
    assert copy.expires_at == original.message.expires_at
    assert any_bus.read(copy.id).body == b"body"
    assert emit(any_bus, "new").message_id == copy.id
    assert any_bus.ls("postmaster") == []


def test_a_refusal_names_the_live_successor(any_bus, old_id):
    retire(any_bus, "old", "new")
    retire(any_bus, "new", "boss")
    with pytest.raises(Refused, match="successor is boss"):
        emit(any_bus, "old", event_id="2")
    assert [each.event_id for each in any_bus.ls("boss")] == ["1"]


@pytest.mark.parametrize(("supervisor", "told"), [("boss", "boss"), ("nobody", "postmaster")])
def test_with_no_successor_one_alert_is_raised(any_bus, old_id, supervisor, told):
    any_bus.add_recipient("old", supervisor=supervisor)
    emit(any_bus, "old", event_id="2")
    retire(any_bus, "old")
    [alert] = any_bus.ls(told)
    assert (alert.kind, alert.source) == ("alert", "dingbus:retired")
    assert {each.state for each in any_bus.ls("old", all=True)} == {"unavailable"}


def test_an_alert_passes_every_rule(any_bus, old_id):
    any_bus.add_recipient("old", supervisor="boss")
    any_bus.add_recipient("boss", inbound="refuse", allow="nobody")
    retire(any_bus, "old")
    assert [each.state for each in any_bus.ls("boss")] == ["unread"]


def test_a_cycle_of_successors_is_refused(any_bus, old_id):
    retire(any_bus, "old", "new")
    for successor in ("old", "new"):
        with pytest.raises(Refused, match="cycle"):
            retire(any_bus, "new", successor)


@pytest.mark.parametrize("obstacle", ["its rules", "other content", "a copy that was forwarded"])
def test_what_the_successor_cannot_take_raises_an_alert(any_bus, old_id, obstacle):
    if obstacle == "its rules":
        any_bus.add_recipient("new", allow="not-ci")
    elif obstacle == "other content":
        emit(any_bus, "new", "other")
    else:
        emit(any_bus, "new")
        retire(any_bus, "new", "old")
        any_bus.ls("new")
        recipients.restore(any_bus._store, "new")
    retire(any_bus, "old", "new")
    assert state(any_bus, old_id) == "unavailable"
    assert [old_id in each.subject for each in any_bus.ls("postmaster")] == [True]


def test_forwarding_waits_for_a_full_successor(any_bus, old_id):
    any_bus.add_recipient("new", max_unread=1)
    blocker = emit(any_bus, "new", event_id="blocker")
    retire(any_bus, "old", "new")
    assert state(any_bus, old_id) == "unread"
    any_bus.archive(blocker.message_id)
    assert state(any_bus, old_id) == "forwarded"


def test_restore_brings_a_name_back_with_its_receipts(any_bus, old_id):
    retire(any_bus, "old", "new")
    with pytest.raises(Refused, match="restore"):
        any_bus.add_recipient("old")
    recipients.restore(any_bus._store, "old")
    assert emit(any_bus, "old").message_id == old_id
    assert emit(any_bus, "old", event_id="2").outcome == "created"


def test_mail_is_not_forwarded_onto_a_copy_that_was_withdrawn(any_bus, old_id):
    any_bus.withdraw(emit(any_bus, "new").message_id)
    retire(any_bus, "old", "new")
    assert state(any_bus, old_id) == "unavailable"
    assert [old_id in each.subject for each in any_bus.ls("postmaster")] == [True]


def test_a_supervisor_that_retires_with_unread_alerts_raises_one(any_bus, old_id):
    any_bus.add_recipient("old", supervisor="boss")
    retire(any_bus, "old")
    assert len(any_bus.ls("boss")) == 1
    retire(any_bus, "boss")
    [alert] = any_bus.ls("postmaster")
    assert alert.subject == "boss retired with unread messages"


def test_an_empty_successor_is_a_mistake_and_closes_nothing(any_bus, old_id):
    with pytest.raises(InvalidInput):
        retire(any_bus, "old", "")
    assert state(any_bus, old_id) == "unread"


def test_retiring_approves_nothing(any_bus, old_id):
    any_bus.add_recipient("old", inbound="ask")
    emit(any_bus, "old", event_id="2")
    retire(any_bus, "old", "new")
    assert [each.state for each in any_bus.ls("new")] == ["unread", "held"]
