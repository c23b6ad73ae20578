from collections import Counter

import pytest

from dingbus import InvalidInput, Refused, TryAgain
from dingbus.operations import finding
from tests.staging import fill


def outcomes(replayed):
    return Counter(each.outcome for each in replayed)


def links(bus, message_id):
    history = bus.trace(message_id).history
    return [(fact.what, fact.detail) for fact in history if fact.what.startswith("replay")]


def test_a_copy_has_the_content_and_is_linked_both_ways(any_bus):
    bus = any_bus
    bus.add_recipient("ann")
    options = {"subject": "€", "priority": "high", "group": "g", "expires": "1h", "supersede": "k"}
    old = bus.emit("ann", b"\xff\x00", source="ci", event_id="1", **options).message_id
    bus.archive(old)
    news = bus.emit("ann", source="ci", event_id="2", supersede="k").message_id
    [made] = bus.replay("ann", key="fix", archive=True)
    copy = bus.read(made.message_id)
    assert (copy.body, copy.subject, copy.priority, copy.group) == (b"\xff\x00", "€", "high", "g")
    assert (copy.source, copy.event_id, copy.expires_at) == ("ci", f"replay:fix:{old}", None)
    assert bus.trace(news).message.state == "unread"
    [again] = bus.replay("ann", key="fix", archive=True)
    assert (again.outcome, again.message_id) == ("deduplicated", copy.id)
    assert links(bus, old) == [("replayed-as", copy.id)]
    assert links(bus, copy.id) == [("replay-of", old)]


def test_each_key_copies_each_event_once_however_many_copies_it_has(bus):
    bus.add_recipient("ann")
    fill(bus, "ann", 250)
    assert outcomes(bus.replay("ann", key="one")) == {"created": 250}
    assert outcomes(bus.replay("ann", key="one")) == {"deduplicated": 250}
    assert outcomes(bus.replay("ann", key="two", dry_run=True)) == {"new": 250}
    assert outcomes(bus.replay("ann", key="two")) == {"created": 250}
    for original in bus.ls("ann", limit=250):
        bus.archive(original.id)
    bus.purge("ann", older_than=0)
    assert "created" not in outcomes(bus.replay("ann", key="one"))
    assert outcomes(bus.replay("ann", key="three")) == {"created": 250}
    assert len(bus.ls("ann")) == 750


def test_it_leaves_what_came_after_it_began(bus):
    bus.add_recipient("ann")
    old = fill(bus, "ann", 450)
    running = finding.replay(bus._store, "ann", {}, key="k", to=None, dry_run=False)
    first = next(running)
    fill(bus, "ann", 5, source="new")
    assert [each.replay_of for each in (first, *running)] == old


def test_a_dry_run_writes_nothing_and_foresees_a_refusal(bus):
    bus.add_recipient("ann")
    bus.add_recipient("bob", allow=["s"])
    fill(bus, "ann", 2)
    fill(bus, "ann", 1, source="other")
    bus.ls()  # The first sweep writes.
    client = bus._store.client
    before = client.info("persistence")["rdb_changes_since_last_save"]
    assert outcomes(bus.replay("ann", key="k", to="bob", dry_run=True)) == {"new": 2, "refused": 1}
    assert client.info("persistence")["rdb_changes_since_last_save"] == before
    assert outcomes(bus.replay("ann", key="k", to="bob")) == {"created": 2, "refused": 1}


def test_it_approves_nothing_and_brings_back_what_is_gone_only_when_asked(bus):
    bus.add_recipient("ann", inbound="ask")
    bus.add_recipient("bob")
    _, declined, approved, withdrawn = fill(bus, "ann", 4)
    bus.decline(declined)
    bus.approve(approved)
    bus.approve(withdrawn)
    bus.withdraw(withdrawn)
    assert outcomes(bus.replay("ann", key="k", to="bob")) == {"created": 1, "skipped": 1}
    made = bus.replay("ann", key="k", to="bob", all=True)
    assert [each.outcome for each in made] == ["skipped", "skipped", "deduplicated", "created"]
    [copy] = bus.replay("bob", key="back", to="ann", limit=1)
    assert bus.trace(copy.message_id).message.state == "held"
    assert outcomes(bus.replay("postmaster", key="k", to="bob")).keys() == {"skipped"}


def test_copies_of_mail_pass_the_guards_and_can_be_answered(bus):
    bus.add_recipient("ann", max_mail_burst=2)
    bus.add_recipient("bob")
    sent = [bus.send("ann", text, sender="bob", wait=0).message_id for text in ("one", "two")]
    first, _ = made = bus.replay("ann", key="k")
    assert outcomes(made) == {"created": 2}
    answer = bus.reply(first.message_id, "yes", sender="ann", wait=0)
    assert (answer.recipient, bus.read(answer.message_id).thread) == ("bob", sent[0])


def test_a_full_inbox_stops_it_and_the_same_key_goes_on_in_order(bus):
    bus.add_recipient("ann")
    bus.add_recipient("bob", max_unread=3)
    old = fill(bus, "ann", 5)
    with pytest.raises(TryAgain, match="bob has 3 unread"):
        bus.replay("ann", key="k", to="bob")
    bus.add_recipient("bob", max_unread=9)
    assert outcomes(bus.replay("ann", key="k", to="bob")) == {"deduplicated": 3, "created": 2}
    assert [each.event_id for each in bus.ls("bob")] == [f"replay:k:{each}" for each in old]


def test_a_retired_inbox_can_be_replayed_only_to_another(bus):
    bus.add_recipient("ann")
    bus.archive(*fill(bus, "ann", 1))
    bus.retire("ann")
    with pytest.raises(Refused, match="ann is retired"):
        bus.replay("ann", key="k")
    with pytest.raises(Refused, match="no recipient bob"):
        bus.replay("ann", key="k", to="bob")
    with pytest.raises(InvalidInput, match="key: must not be empty"):
        bus.replay("ann", key="", to="postmaster")
    assert outcomes(bus.replay("ann", key="k", to="postmaster")) == {"created": 1}
