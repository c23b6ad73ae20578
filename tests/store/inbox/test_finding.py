"""`ls` with filters, against a plain scan of everything that is stored."""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from itertools import chain

import pytest

from dingbus import AsyncBus, InvalidInput, Refused
from dingbus.model.selection import KEPT_FOLDERS, OPEN_FOLDERS
from dingbus.store import keys
from dingbus.store.inbox import browse, listing
from dingbus.store.maintenance import sweep
from dingbus.store.results import results
from tests.harness import until
from tests.staging import ding, fill

NAMES = ["ann", "Bob", "cy"]


def ids(messages):
    return [each.id for each in messages]


def has_failed(message):
    return message.result.status == "failed" if message.result else message.delivery == "failed"


def stage(bus, chance):
    for name in NAMES:
        bus.add_recipient(name, exec="true", max_attempts=1)
    bodies = {}
    for _ in range(7):
        batch = [
            {
                "recipient": chance.choices(NAMES, [8, 2, 1])[0],
                "source": chance.choices(["many", "few"], [15, 1])[0],
                "event_id": str(len(bodies) + number),
                "subject": chance.choice(["", "Straße"]),
                "body": chance.choice([b"", b"\xff a STRASSE", b"other"]),
                "group": chance.choice([None, None, "g"]),
                "priority": chance.choice(["low", "normal", "high"]),
            }
            for number in range(100)
        ]
        for envelope, receipt in zip(batch, bus.emit_many(batch), strict=True):
            bodies[receipt.message_id] = envelope["body"]
    for name in NAMES * 8:
        ding(bus, name, error="no")
    endings = [bus.read, bus.archive, bus.withdraw]
    endings += [lambda id_, s=s: results.finish(bus._store, id_, s) for s in ("done", "failed")]
    for message_id in {*list(bodies)[:20], *chance.sample(list(bodies), 100)}:
        chance.choice(endings)(message_id)
    return bodies


def test_every_mix_of_filters_finds_what_a_scan_finds(bus, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_BUFFERED", 160)
    chance = random.Random(15)
    bodies = stage(bus, chance)
    sweep.finish(bus._store)  # Its alerts go to postmaster.
    inboxes = (bus.ls(name, all=True) for name in [*NAMES, "postmaster"])
    everything = sorted(chain(*inboxes), key=lambda each: each.id)
    times = [each.created_at for each in everything]
    rules = {
        "failed": ([True], lambda m, _: has_failed(m)),
        "source": (["many", "few"], lambda m, value: m.source == value),
        "group": (["g"], lambda m, value: m.group == value),
        "event_id": (["3", "650"], lambda m, value: m.event_id == value),
        "since": (times[:350], lambda m, value: m.created_at >= value),
        "until": (times[350:], lambda m, value: m.created_at < value),
        "grep": (["strasse"], lambda m, _: "ß" in m.subject or b"STRASSE" in bodies.get(m.id, b"")),
    }
    answered = 0
    for _ in range(150):
        chosen = chance.sample(list(rules), chance.randrange(4))
        filters = {key: chance.choice(rules[key][0]) for key in chosen}
        name, limit = chance.choice([None, "ann", "bob"]), chance.choice([None, None, 1, 210])
        flag, states = chance.choice(
            [("all", None), ("unread", ["unread"]), ("archive", ["archived"]), (None, None)]
        )
        if not flag:
            states = KEPT_FOLDERS if "failed" in filters else OPEN_FOLDERS
        expected = [
            each
            for each in everything
            if name in (None, each.recipient.lower())
            and (not states or each.state in states)
            and all(rules[key][1](each, value) for key, value in filters.items())
        ][:limit]
        filters |= {flag: True} if flag else {}
        assert ids(bus.ls(name, limit=limit, **filters)) == ids(expected), (name, limit, filters)
        answered += bool(expected)
    assert answered > 90


@pytest.mark.parametrize("seed", [1, 2])
def test_a_source_is_listed_both_ways_while_its_messages_come_and_go(server, bus, seed):
    chance, kept = random.Random(seed), []
    bus.add_recipient("ann")
    fill(bus, "ann", 3000, source="other")  # So that the index by source is the shorter way.
    for step in range(25):
        count = chance.choice([1, 1, 31, 32, 70, 260])
        batch = (
            {"recipient": "ann", "source": "s", "event_id": f"{step}.{n}"} for n in range(count)
        )
        kept += [each.message_id for each in bus.emit_many(batch)]
        start = chance.randrange(len(kept))
        gone = {*kept[start : start + 40], *chance.sample(kept, min(len(kept), 5))}
        for message_id in gone:
            bus.withdraw(message_id)
        assert bus.purge("ann", older_than=0) == len(gone)
        kept = [each for each in kept if each not in gone]

        assert ids(bus.ls("ann", source="s")) == kept
        cursor = chance.choice([*kept, *sorted(gone)])
        page = browse.page(bus._store, "ann", ["unread"], source="s", before=cursor, size=50)
        assert ids(page.messages) == [each for each in kept if each < cursor][::-1][:50]
        assert server.client.hexists(keys.SOURCES_OF + "ann", "s") == bool(kept)
    assert len(kept) > keys.PAGE


def test_a_failure_is_listed_until_it_is_mended(bus):
    bus.add_recipient("ann", exec="true", max_attempts=1)
    looked_at, retried, mended, work_failed, _ = fill(bus, "ann", 5)
    for _ in range(3):
        ding(bus, "ann", error="no")
    bus.read(looked_at)
    bus.read(mended)
    results.finish(bus._store, work_failed, "failed")
    assert ids(bus.ls(failed=True)) == [looked_at, retried, mended, work_failed]
    assert bus.retry_failed("ann") == 1
    results.finish(bus._store, mended, "done")
    assert ids(bus.ls(failed=True)) == [looked_at, work_failed]


def test_a_scheduled_message_came_when_it_appeared(any_bus):
    bus = any_bus
    bus.add_recipient("ann")
    late = bus.emit("ann", source="s", event_id="late", delay="300ms").message_id
    early = bus.emit("ann", source="s", event_id="early").message_id
    until(lambda: len(bus.ls("ann")) == 2)
    between = bus.trace(late).message.appears_at
    [later] = fill(bus, "ann", 1)
    if bus.trace(early).message.created_at < between:  # Unless this machine stalled.
        assert ids(bus.ls("ann", since="1h")) == [early, late, later]
        assert ids(bus.ls("ann", since=between)) == [late, later]
        assert ids(bus.ls("ann", until=between)) == [early]
    assert ids(bus.ls("ann", since=between, source="s", event_id="late")) == [late]


def test_grep_tells_nothing_of_a_withheld_body(bus):
    bus.add_recipient("ann", inbound="ask")
    held, declined, approved = fill(bus, "ann", 3, body="secret", subject="open")
    bus.decline(declined)
    bus.approve(approved)
    assert ids(bus.ls("ann", all=True, grep="secret")) == [approved]
    assert ids(bus.ls("ann", all=True, grep="open")) == [held, declined, approved]


def test_all_inboxes_are_more_than_one_script_can_visit(bus):
    names = [f"r{number}" for number in range(320)]
    for name in names:
        bus.add_recipient(name)
    batch = [{"recipient": name, "source": "s", "event_id": "1"} for name in [*names, "postmaster"]]
    made = [each.message_id for each in bus.emit_many(batch)]
    assert ids(bus.ls()) == made


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"since": "yesterday"}, "since: 'yesterday' is not a duration"),
        ({"until": "31/07/2026"}, "until: '31/07/2026' is not a time"),
        ({"since": "1h", "until": "2h"}, "earlier than until"),
        ({"grep": ""}, "grep: must not be empty"),
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(bus, filters, cause):
    with pytest.raises(InvalidInput, match=cause):
        bus.ls(**filters)


def test_times_far_away_are_no_trouble(bus):
    made = fill(bus, "postmaster", 1)
    assert ids(bus.ls(since="1900-01-01", until="2999-01-01")) == made
    assert bus.ls(since=datetime.now(UTC) + timedelta(days=365 * 200)) == []


def test_tail_gives_each_new_message_once_and_a_scheduled_one_when_it_appears(any_bus):
    bus = any_bus
    bus.add_recipient("ann")
    fill(bus, "ann", 2, source="old")
    with pytest.raises(Refused, match="no recipient bob"):
        bus.tail("bob")
    own, everyones = bus.tail("ann"), bus.tail()
    first = fill(bus, "ann", 210)
    bus.archive(first[0])
    bus.add_recipient("bob", inbound="ask")
    held = fill(bus, "bob", 1)
    assert [next(own).id for _ in first] == first
    assert [next(everyones).id for _ in first + held] == first + held
    [late] = fill(bus, "ann", 1, source="late", delay="200ms")
    assert [(each.id, each.state) for each in map(next, (own, everyones))] == [(late, "unread")] * 2
    [last] = fill(bus, "ann", 1, source="last", no_wake=True)
    assert next(own).id == next(everyones).id == last


def test_tail_is_awaited_too(bus, server):
    async def follow():
        async with AsyncBus(server.url) as awaited:
            following = asyncio.create_task(anext(awaited.tail(since="1h", source="s")))
            await awaited.emit("postmaster", source="other", event_id="1")
            receipt = await awaited.emit("postmaster", source="s", event_id="1")
            assert (await following).id == receipt.message_id

    asyncio.run(follow())
