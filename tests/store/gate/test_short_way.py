"""The gate's short way for plain events stores just what its long way does."""

import random
from collections import Counter

import pytest

from dingbus import Bus
from dingbus.model.envelope import validate
from dingbus.store import keys
from dingbus.store.gate import gate
from tests.harness import RedisServer

RECIPIENTS = {
    "Ann": {"exec": "true"},
    "pulls": {},
    "small": {"max_unread": 40},
    "picky": {"allow": "ci*"},
    "asks": {"inbound": "ask"},
    "calm": {"exec": "true", "debounce": "1m"},
    "wide": {"exec": "true", "concurrency": 4},
}
SIZES = [0, 7, keys.ATTACHED_BODY_BYTES, keys.ATTACHED_BODY_BYTES + 1]


def batches(chance):
    for _ in range(40):
        batch = []
        for _ in range(chance.randint(1, 3)):
            name = chance.choice([*RECIPIENTS, "ann", "ann", "nobody"])
            source = chance.choice(["ci", "ci.%a+", "ci.xa+", "cron"])
            for _ in range(chance.choice([1, 3, 70])):
                number = chance.randrange(600)
                body = (b"+\x1f\xff" * 400)[: SIZES[number % 4]]
                event = {"source": source, "event_id": str(number), "body": body, "subject": "é"}
                priority = "high" if chance.random() < 0.03 else "normal"
                options = {"priority": priority} if number % 9 else {"on_conflict": "keep-first"}
                batch.append(validate({"recipient": name, **event, **options}))
        yield batch


def what_is_stored(seed, **more):
    with RedisServer(appendfsync="no") as server, Bus(server.url) as bus:
        for name, options in RECIPIENTS.items():
            bus.add_recipient(name, **options)
        answers = [
            getattr(each, "code", None) or (each.outcome, each.recipient, len(each.warnings))
            for batch in batches(random.Random(seed))
            for each in gate.accept_each(bus._store, [{**e, **more} for e in batch])
        ]
        listed = {
            (name, source): [
                (m.event_id, m.subject, m.priority, m.state, m.delivery, m.size)
                for m in bus.ls(name, source=source)
            ]
            for name in RECIPIENTS
            for source in (None, "ci", "ci.%a+")
        }
        bodies = [(m.event_id, m.body) for m in bus.wait("ann")]
        client = server.client
        size_of = {b"hash": client.hlen, b"zset": client.zcard, b"stream": client.xlen}
        sizes = Counter()
        for key in set(client.scan_iter()) - {keys.COUNTS.encode()}:
            name = keys.GATE if key.startswith(keys.GATE.encode()) else key
            sizes[name] += size_of.get(client.type(key), client.exists)(key)
        was_short = "cmdstat_msetnx" in client.info("commandstats")
        return was_short, answers, listed, bodies, sizes


@pytest.mark.parametrize("seed", [1, 2])
def test_both_ways_agree(seed):
    was_short, *short = what_is_stored(seed)
    # An envelope that says when it was handed in is not plain.
    was_short_too, *long = what_is_stored(seed, born=2**50)
    assert (was_short, was_short_too) == (True, False)
    assert short == long
    assert {"inbox_full", "source_not_allowed"} < set(short[0])


def test_a_damaged_due_set_is_told_to_the_sender(any_bus):
    any_bus.add_recipient("ops", exec="true")
    any_bus._store.client.set(keys.DUE + "here", "no set")
    batch = [{"recipient": "ops", "source": "cron", "event_id": each} for each in "12"]
    codes = {getattr(each, "code", None) for each in any_bus.emit_many(batch)}
    assert codes == {"recipient_broken"}


def test_a_damaged_due_set_leaves_no_stray_id_in_the_index_by_source(server, bus):
    bus.add_recipient("ops", exec="true")
    server.client.set(keys.DUE + "here", "no set")
    bus.emit_many([{"recipient": "ops", "source": "cron", "event_id": "1"}])
    indexed = server.client.hget(keys.SOURCES_OF + "ops", "cron").decode()
    assert indexed == "".join(each.id for each in bus.ls("ops"))
