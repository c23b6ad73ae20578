import pytest

from dingbus import Bus, InvalidInput, Refused
from dingbus.model.text import decode
from dingbus.store import keys
from dingbus.store.maintenance import retention, sweep
from tests.harness import RedisServer, until
from tests.staging import ding, fill
from tests.store.backup import checks

# Of a fixed size for the bus or for a recipient; and the mail guards', which expire in minutes.
BOUNDED = (
    keys.DECLARED, keys.LAST_ID, keys.COUNTS, keys.WATCH, keys.RETAINING, keys.QUEUE, keys.DUE,
    keys.SORTED, keys.BURST, keys.FAILING, keys.DOORBELL, keys.MAIL_RECENT, keys.MAIL_TEXT,
    keys.THREAD_RUN, keys.LATEST_RESULT,
)  # fmt: skip


def states(bus, name):
    return [each.state for each in bus.ls(name, all=True)]


def let_time_pass(bus, name, ids, hours):
    """As if these were last changed so many hours earlier."""
    client, millis = bus._store.client, hours * 3_600_000
    for each in ids:
        before, _, offset = client.hget(keys.STATES, each).rpartition(b" ")
        client.hset(keys.STATES, each, before + b" %d" % (int(offset) - millis))
        client.zadd(keys.RETAINED + name, {each: -millis}, xx=True, incr=True)
    client.zadd(keys.RETAINING, {name: 0}, xx=True)


def test_it_deletes_what_has_ended_and_keeps_what_waits_and_every_receipt(any_bus):
    bus = any_bus
    bus.add_recipient("ann", retain="1ms", inbound="ask")
    bus.add_recipient("bob")
    ids = _, _, read, archived, withdrawn = fill(bus, "ann", 5)
    ids += fill(bus, "ann", 1, source="later", delay="1h")
    for each in ids[1:]:
        bus.approve(each)
    bus.read(read)
    bus.archive(archived)
    bus.withdraw(withdrawn)
    bus.archive(*fill(bus, "bob", 1))
    until(lambda: states(bus, "ann") == ["held", "unread", "scheduled"])
    assert states(bus, "bob") == ["archived"]
    again = bus.emit("ann", source="s", event_id="2")
    assert (again.outcome, again.message_id) == ("deduplicated", read)
    with pytest.raises(Refused, match="no message"):
        bus.read(read)


def test_it_counts_from_the_last_change(bus):
    bus.add_recipient("ann", retain="2h")
    ids = old, young, archived_since, replayed_since, released = fill(bus, "ann", 5)
    for each in ids:
        bus.read(each)
    bus.ls("ann")
    let_time_pass(bus, "ann", [young], 1)
    bus._store.client.zadd(keys.RETAINING, {"ann": 2**50})
    bus.archive(archived_since)
    bus.release(released)
    bus.replay("ann", key="k", to="postmaster", event_id="3")
    # The index is as it was before those changes.
    bus._store.client.zadd(keys.RETAINED + "ann", dict.fromkeys(ids, 1))
    let_time_pass(bus, "ann", [old], 3)
    kept = [young, archived_since, replayed_since, released]
    assert [each.id for each in bus.ls("ann", all=True)] == kept


def test_it_applies_to_what_was_there_before_and_ends_when_it_is_taken_away(bus):
    bus.add_recipient("ann")
    ids = fill(bus, "ann", 450)
    for each in ids:
        bus.read(each)
    let_time_pass(bus, "ann", ids[1::2], 3)
    bus.add_recipient("ann", retain="2h")
    retention.finish(bus._store)
    assert [each.id for each in bus.ls("ann")] == ids[::2]
    bus.add_recipient("ann", retain="")
    let_time_pass(bus, "ann", ids[::2], 3)
    retention.finish(bus._store)
    assert len(bus.ls("ann")) == 225
    assert bus._store.client.keys(keys.DATA + "retain*") == []


def test_it_goes_on_after_an_import(bus):
    bus.add_recipient("ann", retain="2h")
    old, young = fill(bus, "ann", 2)
    bus.read(old)
    bus.read(young)
    with RedisServer() as server, Bus(server.url) as restored:
        checks.import_lines(restored, checks.exported(bus))
        let_time_pass(restored, "ann", [old], 3)
        until(lambda: [each.id for each in restored.ls("ann")] == [young])


def test_no_key_outlives_its_message(bus):
    options = {"exec": "true", "max_attempts": 1, "concurrency": 2}
    for name in ("ann", "bob", "postmaster"):
        bus.add_recipient(name, **(options if name == "ann" else {}))
    fill(bus, "ann", 2, group="g", body="x" * 5_000)
    ding(bus, "ann", error="no")
    ding(bus, "ann")
    fill(bus, "bob", 70, source="many", group="g", expires="1h")
    for number in range(3):
        bus.emit("bob", source=f"ci:{number}", event_id="1", supersede="k", delay="1ms")
    question = bus.send("bob", "?", sender="postmaster", wait=0).message_id
    bus.reply(question, "!", sender="bob", wait=0)
    until(lambda: not bus.ls("bob", scheduled=True))
    bus.replay("ann", key="again", to="bob")
    first, *_ = bus.next("bob", invocation="one", limit=5)
    bus.fail(first.id, "why")
    sweep.finish(bus._store)
    for message in bus.ls():
        bus.done(message.id, "result")
    for name in ("ann", "bob", "postmaster"):
        bus.add_recipient(name, retain="1ms")
    until(lambda: not bus.ls(all=True))
    client = bus._store.client
    rest = set(client.keys()) - set(client.keys(keys.GATE + "?" * 16))
    assert [key for key in map(decode, rest) if not key.startswith(BOUNDED)] == []
    assert [client.xlen(keys.QUEUE + name) for name in ("ann", "bob", "postmaster")] == [0, 0, 0]


def test_a_broken_inbox_and_a_large_one_hold_up_no_other(bus):
    for name, count in (("ann", 1), ("big", 700), ("cy", 1)):
        bus.add_recipient(name, max_unread=1_000)
        fill(bus, name, count)
        bus.retire(name)
    bus._store.client.set(keys.FAILURES + "ann", "not a sorted set")
    for name in ("ann", "big", "cy"):
        bus.restore(name)
        bus.add_recipient(name, retain="1ms")
    until(lambda: not states(bus, "cy"))
    retention.finish(bus._store)
    assert (states(bus, "ann"), states(bus, "big")) == (["unavailable"], [])
    assert ("inboxes", "ann") in [(each.check, each.recipient) for each in bus.status().findings]


@pytest.mark.parametrize("value", ["0s", "1M", "soon"])
def test_a_retention_that_could_surprise_is_refused(bus, value):
    with pytest.raises(InvalidInput, match="retain"):
        bus.add_recipient("ann", retain=value)
