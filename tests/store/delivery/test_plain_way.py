"""The cycle's short way for untouched messages leases and stores just what its long way does."""

import random
from dataclasses import replace

import fakeredis
import pytest

from dingbus import Bus
from dingbus.store import keys
from dingbus.store.backend import scripts
from dingbus.store.delivery import delivery
from dingbus.store.delivery.delivery import Report
from tests.harness import RedisServer

RECIPIENTS = {"Ann": {}, "tidy": {"auto_archive": True, "retain": "1h"}, "picky": {"allow": "ci*"}}
SIZES = [0, 7, keys.ATTACHED_BODY_BYTES + 1, keys.SMALL_BODY_BYTES + 1]
RARE = [{"expires": "1h"}, {"group": "g"}, {"supersede": "k"}, {"priority": "high"}]
NO_TIMES = {"id": "", "thread": "", "created_at": None, "expires_at": None, "result": None}
BY_ID_OR_TIME = ("superseded", "result")


def emit_some(bus, chance, step):
    def envelope(name, number):
        body = (b"+\x1f\xff" * 6000)[: chance.choice(SIZES)]
        event = {"source": "ci", "event_id": f"{step}-{number}", "body": body, "subject": "é\x1f"}
        return {"recipient": name, **event, **(chance.choice(RARE) if number % 31 == 30 else {})}

    name = chance.choice(list(RECIPIENTS))
    return bus.emit_many(envelope(name, n) for n in range(chance.choice([1, 3, 12, 40])))


def report_on(bus, lease, chance):
    ids = [each.id for each in lease.messages]
    done = len(ids) if chance.random() < 0.7 else chance.randrange(len(ids))
    outputs = {each: b"out" for each in ids[:done] if chance.random() < 0.2}
    report = Report(lease, ids[:done], next_batch=chance.choice([1, 8, 16]), outputs=outputs)
    if chance.random() < 0.1:
        bus.archive(chance.choice(ids))
    if done < len(ids) and chance.random() < 0.3:
        report.undelivered, report.reason, report.wait = [ids[done]], "no", -1
    return report


def what_happens(seed):
    chance, leased, reports, ids = random.Random(seed), [], [], []
    with RedisServer(appendfsync="no") as server, Bus(server.url) as bus:
        for name, options in RECIPIENTS.items():
            bus.add_recipient(name, call="a:b", host="here", **options)
        for step in range(90):
            if step < 30:
                ids += [each.message_id for each in emit_some(bus, chance, step)]
            leases = delivery.cycle(bus._store, "here", room=3, reports=reports).leases
            leases.sort(key=lambda lease: lease.name)
            leased += [replace(m, **NO_TIMES) for lease in leases for m in lease.messages]
            reports = [report_on(bus, lease, chance) for lease in leases]
        stored, began = [], bus.trace(ids[0]).message.created_at
        for trace in map(bus.trace, ids):
            m, times = trace.message, [fact.at for fact in trace.history]
            assert times == sorted(times) and (times[-1] - began).total_seconds() < 600
            facts = [(f.what, f.detail) for f in trace.history if f.what not in BY_ID_OR_TIME]
            result = m.result and (m.result.status, bus.result(m.id).body)
            stored.append((replace(m, **NO_TIMES), facts, result))
        client = server.client
        size_of = {b"hash": client.hlen, b"zset": client.zcard, b"stream": client.xlen}
        sizes = {
            key: size_of[kind](key)
            for key in set(client.scan_iter()) - {keys.COUNTS.encode()}
            if (kind := client.type(key)) in size_of and b"alerts" not in key
        }
        return "cmdstat_xtrim" in client.info("commandstats"), leased, stored, sizes


@pytest.mark.parametrize("seed", [1, 2])
def test_both_ways_agree(seed, monkeypatch):
    was_short, *short = what_happens(seed)
    load = scripts.load

    def load_with_nobody_plain(name, **options):
        text = load(name, **options).text.replace("is_plain(to)\n", "is_plain(to) to = nil\n")
        return scripts.Script(text, "0" * 40) if name == "delivery/cycle" else load(name, **options)

    monkeypatch.setattr(scripts, "load", load_with_nobody_plain)
    was_short_too, *long = what_happens(seed)
    assert (was_short, was_short_too) == (True, False)
    for ours, theirs in zip(short[:2], long[:2], strict=True):
        for one, other in zip(ours, theirs, strict=True):
            assert one == other
    assert short[2] == long[2]


def test_a_batch_takes_only_itself_from_the_queue():
    bus = Bus(client := fakeredis.FakeRedis())
    bus.add_recipient("ann", call="a:b", host="here", auto_archive=True)
    bus.emit_many({"recipient": "ann", "source": "ci", "event_id": str(n)} for n in range(30))
    [lease] = delivery.cycle(bus._store, "here", room=1).leases
    for done in (slice(1), slice(7), slice(16)):
        report = Report(lease, [each.id for each in lease.messages[done]], next_batch=16)
        [lease] = delivery.cycle(bus._store, "here", room=1, reports=[report]).leases
    assert [each.event_id for each in lease.messages] == [str(n) for n in range(24, 30)]
    assert client.xlen(keys.QUEUE + "ann") == len(bus.ls("ann")) == 6
