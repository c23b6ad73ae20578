"""Listing, changing and purging, on Redis and on fakeredis."""

import pytest

from dingbus import Refused
from dingbus.store.inbox import inbox


@pytest.fixture
def ids(any_bus):
    any_bus.add_recipient("ann")
    receipts = any_bus.emit_many(
        {"recipient": "ann", "source": source, "event_id": event_id, "priority": priority}
        for source, event_id, priority in [
            ("a", "1", "low"), ("b", "1", "high"), ("a", "2", "normal"), ("a", "3", "high"),
        ]
    )  # fmt: skip
    return [receipt.message_id for receipt in receipts]


def listed(bus, **query):
    return [message.id for message in bus.ls("ann", **query)]


def test_each_listing_holds_what_it_says_oldest_first(any_bus, ids):
    any_bus.read(ids[1]), any_bus.archive(ids[2]), any_bus.withdraw(ids[3])
    assert listed(any_bus) == ids[:2]
    assert listed(any_bus, unread=True) == ids[:1]
    assert listed(any_bus, archive=True) == ids[2:3]
    assert listed(any_bus, all=True) == ids
    assert listed(any_bus, all=True, limit=3) == ids[:3]


def test_a_message_is_found_by_source_and_event_id(any_bus, ids):
    assert listed(any_bus, source="b") == [ids[1]]
    assert listed(any_bus, event_id="1") == ids[:2]
    assert listed(any_bus, source="a", event_id="2") == [ids[2]]
    assert listed(any_bus, source="b", event_id="2") == []
    any_bus.archive(ids[0])
    assert listed(any_bus, source="a", archive=True) == [ids[0]]
    assert listed(any_bus, source="a") == ids[2:]


@pytest.mark.parametrize("source", [None, "a"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_join_up(any_bus, ids, source, newest_first):
    walked, query = [""], {"source": source, "newest_first": newest_first, "limit": 1}
    while page := any_bus._store.run(inbox.page_of("ann", ["unread"], walked[-1], **query))[1]:
        walked.append(page[0].id)
    expected = [each for each in ids if not source or each != ids[1]]
    assert walked[1:] == sorted(expected, reverse=newest_first)


def test_what_was_read_cannot_be_withdrawn_or_retried(any_bus, ids):
    any_bus.read(ids[0])
    for action in (any_bus.withdraw, any_bus.retry):
        with pytest.raises(Refused, match="is read"):
            action(ids[0])


def test_purge_spares_the_unread_the_read_and_the_young(any_bus, ids):
    any_bus.read(ids[1]), any_bus.archive(ids[2]), any_bus.withdraw(ids[3])
    assert any_bus.purge("ann", older_than="1h") == 0
    assert any_bus.purge("ann", older_than="0s") == 2
    assert listed(any_bus, all=True) == ids[:2]
    assert listed(any_bus, all=True, source="a") == ids[:1]
    with pytest.raises(Refused, match="purged"):
        any_bus.read(ids[2])


def test_wait_marks_nothing_and_times_out_on_an_empty_inbox(any_bus, ids):
    assert [each.id for each in any_bus.wait("ann")] == ids == listed(any_bus, unread=True)
    for each in ids:
        any_bus.archive(each)
    assert any_bus.wait("ann", timeout="10ms") == []
