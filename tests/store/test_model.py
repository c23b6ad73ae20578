"""Random histories of the store, compared after every step with a model of its rules."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import fakeredis
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dingbus import Bus, Conflict, Refused
from dingbus.store import keys
from dingbus.store.delivery import delivery
from dingbus.store.gate import gate
from dingbus.store.maintenance import retention, sweep
from tests.harness import RedisServer, until
from tests.staging import let_failures_age

ATTEMPTS = 2
BACK_OFF = 3000  # Seconds, so that none ends by itself.
GATHERED = 1000  # Milliseconds: a time that is nearer than this is no back-off.
RECIPIENTS = {
    "each": {"retain": "1h"},
    "coalesced": {"mode": "coalesced"},
    "asking": {"inbound": "ask", "auto_archive": True, "retain": "1h"},
    "wide": {"concurrency": 2},
}
MOVES = {
    "read": {"unread": "read"},
    "archive": {"unread": "archived", "read": "archived"},
    "withdraw": {"unread": "withdrawn", "held": "withdrawn"},
    "decline": {"held": "unavailable"},
}
WAITING = ("held", "unread")

envelopes = st.fixed_dictionaries(
    {
        "recipient": st.sampled_from(sorted(RECIPIENTS)),
        "source": st.sampled_from("st"),
        "event_id": st.integers(0, 30).map(str),
        "body": st.sampled_from("xxxy"),
        "supersede": st.sampled_from([None, None, "key"]),
        "expires": st.sampled_from([None, None, "1h"]),
        "group": st.sampled_from([None, "a", "a", "b"]),
        "no_wake": st.sampled_from([False, False, False, True]),
    }
)
results = st.tuples(st.sampled_from(["done", "failed"]), st.sampled_from(["", "x", "y"]))
picks = st.integers(0, 1000)
takers_moves = st.lists(
    st.tuples(picks, st.sampled_from(["release", "extend", "lapse", "read and release"])),
    max_size=4,
)
outcomes = st.sampled_from(["error", "delivered", "error", "not now"])


class Lane(NamedTuple):
    to: str
    name: str


@dataclass
class Stored:
    id: str
    envelope: dict
    state: str
    attempts: int = 0
    has_failed: bool = False
    result: tuple | None = None
    taker: str | None = None
    is_leased: bool = False

    @property
    def to(self):
        return self.envelope["recipient"]


class Model(RuleBasedStateMachine):
    def __init__(self, connect, reached):
        super().__init__()
        self.reached = reached
        self.bus = connect()
        self.store, self.client = self.bus._store, self.bus._store.client
        self.client.flushall()
        self.first = {}  # identity -> (message id, body)
        self.messages = {}
        self.queues = {name: [] for name in RECIPIENTS}
        self.concurrency = {name: each.get("concurrency", 1) for name, each in RECIPIENTS.items()}
        self.leases = {}  # By lane.
        self.backing_off = set()  # Of lanes.
        self.alerted, self.alerts, self.failures = set(), Counter(), Counter()
        for name, options in RECIPIENTS.items():
            self.bus.add_recipient(name, exec="true", max_attempts=ATTEMPTS, **options)

    def pick(self, number):
        return list(self.messages.values())[number % len(self.messages)]

    def lane_of(self, message):
        """Whatever shares it goes one at a time, in order."""
        if self.concurrency[message.to] == 1:
            return Lane(message.to, "")
        group = message.envelope.get("group")
        return Lane(message.to, f"={group}" if group else message.id)

    def queue_of(self, lane):
        return [each for each in self.queues[lane.to] if self.lane_of(self.messages[each]) == lane]

    def end_back_offs_of(self, name):
        self.backing_off = {lane for lane in self.backing_off if lane.to != name}

    def dequeue(self, message):
        if message.id in self.queues[message.to]:
            self.queues[message.to].remove(message.id)
            if message.attempts:
                self.reached["end of a back-off"] += self.lane_of(message) in self.backing_off
                self.backing_off.discard(self.lane_of(message))

    def end(self, message, state):
        message.state = state
        self.dequeue(message)

    def let_in(self, message):
        """What arriving and being approved have in common."""
        if message.state == "unread" and not message.envelope.get("no_wake"):
            self.queues[message.to].append(message.id)
        key = [message.envelope.get(name) for name in ("recipient", "source", "supersede")]
        for rival in self.messages.values():
            is_rival = [rival.envelope.get(n) for n in ("recipient", "source", "supersede")] == key
            if key[2] and is_rival and rival is not message:
                displaced = WAITING if message.state == "unread" else ["held"]
                if rival.state in displaced:
                    self.end(rival, "superseded")

    @initialize(batch=st.lists(envelopes, min_size=4, max_size=12))
    def begin(self, batch):
        self.emit(batch)

    @rule(batch=st.lists(envelopes, min_size=1, max_size=5))
    def emit(self, batch):
        for envelope, outcome in zip(batch, self.bus.emit_many(batch), strict=True):
            identity = tuple(envelope[name] for name in ("recipient", "source", "event_id"))
            if isinstance(outcome, Conflict):
                assert self.first[identity][1] != envelope["body"]
                continue
            assert (outcome.outcome == "created") == (identity not in self.first)
            known = outcome.message_id, envelope["body"]
            assert self.first.setdefault(identity, known) == known
            if outcome.outcome == "created":
                state = "held" if envelope["recipient"] == "asking" else "unread"
                self.messages[known[0]] = message = Stored(known[0], envelope, state)
                self.let_in(message)

    @precondition(lambda self: len(self.messages) < 30)
    @rule()
    def emit_more_than_a_ding_lists(self):
        start = len(self.first)
        envelope = {"recipient": "coalesced", "source": "many", "body": ""}
        self.emit([{**envelope, "event_id": str(start + number)} for number in range(53)])

    @rule(groups=st.lists(st.sampled_from([None, "a", "a", "b", "c"]), min_size=2, max_size=6))
    def emit_in_groups(self, groups):
        envelope = {"recipient": "wide", "source": "grouped", "body": ""}
        numbered = enumerate(groups, len(self.first))
        self.emit([{**envelope, "event_id": str(n), "group": group} for n, group in numbered])
        self.lease()

    @rule(concurrency=st.integers(1, 3))
    def change_concurrency(self, concurrency):
        if concurrency != self.concurrency["wide"]:
            self.reached["change under a lease"] += any(lane.to == "wide" for lane in self.leases)
            self.bus.add_recipient("wide", concurrency=concurrency)
            self.concurrency["wide"] = concurrency
            self.end_back_offs_of("wide")

    def mortal_lanes(self):
        """Those whose message has attempts to spare."""
        return [
            lane
            for lane, (lease, _) in sorted(self.leases.items())
            if lane.name and lease.messages[0].attempts <= ATTEMPTS
        ]

    @precondition(mortal_lanes)
    @rule(number=picks)
    def a_worker_dies_with_a_lane(self, number):
        lanes = self.mortal_lanes()
        lane = lanes[number % len(lanes)]
        lease, ids = self.leases.pop(lane)
        self.client.zadd(keys.LEASED + lane.to, {lane.name: 0})
        self.client.zadd(keys.DUE + "here", {lane.to: 0})
        self.lease()
        late = delivery.cycle(self.store, "here", room=0, reports=[delivery.Report(lease, ids)])
        assert late.lost == [lease.name]
        self.reached["lost lane"] += 1

    @rule(to=st.sampled_from(sorted(RECIPIENTS)))
    def emit_too_late(self, to):
        envelope = {"recipient": to, "source": "late", "event_id": str(len(self.first))}
        late = {**envelope, "subject": "", "body": b"", "born": 1, "expires": 1}
        message_id = gate.accept(self.store, late).message_id
        self.first[tuple(envelope.values())] = message_id, ""
        self.messages[message_id] = Stored(message_id, envelope, "expired")

    @precondition(lambda self: self.messages)
    @rule(number=picks, action=st.sampled_from(sorted(MOVES)))
    def change(self, number, action):
        message = self.pick(number)
        with suppress(Refused):
            getattr(self.bus, action)(message.id)
        if state := MOVES[action].get(message.state):
            self.end(message, state)

    @precondition(lambda self: self.messages)
    @rule(number=picks, results=st.lists(results, min_size=1, max_size=3))
    def finish(self, number, results):
        message = self.pick(number)
        for status, body in results:
            try:
                (self.bus.done if status == "done" else self.bus.fail)(message.id, body)
                is_taken = True
            except Refused:
                is_taken = False
            self.give_result(message, status, body)
            assert is_taken == (message.result == (status, body))
            self.reached["second result"] += bool(message.result) and not is_taken

    def give_result(self, message, status, body):
        if not message.result and message.state in ("unread", "read", "archived"):
            message.result = status, body
            self.end(message, "archived")

    @rule(action=st.sampled_from(["read", "withdraw"]))
    def fail_and_take_away(self, action):
        self.dings_in_a_row([(0, "error")])
        for lane in sorted(self.backing_off):
            self.change(list(self.messages).index(self.queue_of(lane)[0]), action)
        self.lease()

    @precondition(lambda self: any(each.state == "held" for each in self.messages.values()))
    @rule(number=picks, declines=st.booleans())
    def decide(self, number, declines):
        held = [each for each in self.messages.values() if each.state == "held"]
        message = held[number % len(held)]
        if declines:
            self.change(list(self.messages).index(message.id), "decline")
            return
        self.bus.approve(message.id)
        message.state = "unread"
        self.let_in(message)

    @precondition(lambda self: any(each.has_failed for each in self.messages.values()))
    @rule(to=st.sampled_from(sorted(RECIPIENTS)))
    def retry_failed(self, to):
        ours = [each for each in self.messages.values() if each.to == to]
        failed = [each for each in ours if each.has_failed and each.state == "unread"]
        assert self.bus.retry_failed(to) == len(failed)
        for message in failed:
            message.has_failed, message.attempts = False, 0
            self.queues[to].append(message.id)
            self.end_back_offs_of(to)

    @rule(to=st.sampled_from(sorted(RECIPIENTS)), limit=st.integers(1, 3), then=takers_moves)
    def take_and_go_on(self, to, limit, then):
        self.take(to, limit)
        for number, action in then:
            if self.taken():
                self.give_back_or_keep(number, action)
        self.take(to, 1)

    def take(self, to, limit):
        unread = [m for m in self.messages.values() if m.to == to and m.state == "unread"]
        first = {}
        for message in sorted(unread, key=lambda each: not each.taker):
            first.setdefault(message.envelope.get("group") or message.id, message)
        free = sorted(each.id for each in first.values() if not each.is_leased)
        self.reached["behind in a group"] += len(first) < len(unread)
        invocation = str(self.reached["invocations"])
        self.reached["invocations"] += 1
        taken = self.bus.next(to, invocation=invocation, limit=limit, lease="1h")
        assert [each.id for each in taken] == free[:limit]
        for message in map(self.messages.get, free[:limit]):
            message.taker, message.is_leased = invocation, True

    def taken(self):
        return [each for each in self.messages.values() if each.taker and each.state == "unread"]

    def give_back_or_keep(self, number, action):
        message = self.taken()[number % len(self.taken())]
        with pytest.raises(Refused, match="another taker"):
            self.bus.release(message.id, invocation="stale")
        self.reached[action] += 1
        message.is_leased = action == "extend"
        if action == "extend":
            self.bus.extend(message.id, lease="2h", invocation=message.taker)
        elif action == "lapse" or any(lane[0] == message.to for lane in self.leases):
            self.client.hset(keys.TAKEN + message.to, message.id, 1)
        else:
            if action == "release":
                self.backing_off.discard(self.lane_of(message))
            else:
                self.change(list(self.messages).index(message.id), "read")
            self.bus.release(message.id, invocation=message.taker)
            message.state, message.taker, message.has_failed = "unread", None, False
            if message.id not in self.queues[message.to]:
                self.queues[message.to].append(message.id)
                message.attempts = 0

    @precondition(lambda self: self.backing_off)
    @rule()
    def back_offs_end(self):
        for lane in self.backing_off:
            self.client.zadd(keys.DUE + "here", {lane.to: 0}, xx=True)
            self.client.zadd(keys.BACKING_OFF + lane.to, {lane.name: 0}, xx=True)
        self.backing_off.clear()

    @rule()
    def lease(self):
        seconds, _ = self.client.time()
        due = keys.DUE + "here"
        for name, at in self.client.zrange(due, 0, -1, withscores=True):
            is_leased = Lane(name.decode(), "") in self.leases
            if is_leased or at < (seconds + 1) * 1000 + GATHERED:
                # A lease must not run out on a slow machine, and a burst need not be waited for.
                self.client.zadd(due, {name: 2**42 if is_leased else 0})
        for lane in self.leases:
            self.client.zadd(keys.LEASED + lane.to, {lane.name: 2**42}, xx=True)
        leases = delivery.cycle(self.store, "here", room=9).leases
        taken = {Lane(each.recipient.key, each.lane): each for each in leases}
        assert len(taken) == len(leases)
        for name in RECIPIENTS:
            self.assert_takes_all_it_may(name, {lane for lane in taken if lane.to == name})
        for lane, lease in taken.items():
            name, queue = lane.to, self.queue_of(lane)
            marked = [*queue[:50], *queue[50:][-1:]] if name == "coalesced" else queue[:1]
            assert [each.id for each in lease.messages] == marked
            for each in marked:
                self.messages[each].attempts += 1
            self.leases[lane] = lease, queue if name == "coalesced" else marked

    def assert_takes_all_it_may(self, name, taken):
        held = {lane for lane in self.leases if lane.to == name}
        waiting = {self.lane_of(self.messages[each]) for each in self.queues[name]}
        free = waiting - self.backing_off - held
        # A lease from when the concurrency was one excludes all others.
        room = 0 if Lane(name, "") in held else max(self.concurrency[name] - len(held), 0)
        assert taken <= free
        assert len(taken) == min(room, len(free))
        self.reached["side by side"] += len(held | taken) > 1
        self.reached["past a failing group"] += bool(taken and waiting & self.backing_off)

    @precondition(lambda self: self.leases)
    @rule(number=picks, outcome=outcomes)
    def report(self, number, outcome):
        """It comes late, after whatever happened since the lease."""
        lane = sorted(self.leases)[number % len(self.leases)]
        name, (lease, stands_for) = lane.to, self.leases.pop(lane)
        ids = [each.id for each in lease.messages]
        if outcome == "delivered":
            report = delivery.Report(lease, delivered=ids)
            self.queues[name] = [each for each in self.queues[name] if each not in stands_for]
            if RECIPIENTS[name].get("auto_archive"):
                report.outputs = {each: each.encode() for each in ids}
                for message in filter(None, map(self.messages.get, ids)):
                    self.give_result(message, "done", message.id)
                    self.reached["handler's result"] += message.result == ("done", message.id)
            self.failures[name] = 0
            self.reached["watermark"] += bool(lease.watermark)
            if name in self.alerted:
                self.alerted.remove(name)
                self.alerts["dingbus:recovered"] += 1
        else:
            is_deferred = outcome == "not now"
            report = delivery.Report(lease, [], ids, outcome, is_deferred, wait=BACK_OFF)
            is_side_by_side = self.concurrency[name] > 1 and self.failures[name]
            self.failures[name] += not (is_deferred or is_side_by_side)
            for message in filter(None, map(self.messages.get, ids)):
                self.count_failure(message, is_deferred)
            if set(ids) & set(self.queue_of(lane)):
                self.backing_off.add(lane)
        delivery.cycle(self.store, "here", room=0, reports=[report])
        if outcome == "delivered":
            let_failures_age(self.bus, name)
        sweep.finish(self.store)
        if outcome == "not now" and lane in self.backing_off:
            self.back_offs_end()  # The product's is two seconds, which the next message may share.

    @rule(outcomes=st.lists(st.tuples(picks, outcomes), min_size=1, max_size=6))
    def dings_in_a_row(self, outcomes):
        for number, outcome in outcomes:
            if self.backing_off:
                self.back_offs_end()
            self.lease()
            if self.leases:
                self.report(number, outcome)

    def count_failure(self, message, is_deferred):
        message.attempts -= is_deferred
        if is_deferred:
            return
        if is_last := message.state == "unread" and message.attempts >= ATTEMPTS:
            message.has_failed = True
            self.dequeue(message)
        if is_last or self.failures[message.to] >= ATTEMPTS:
            self.alerts["dingbus:failed"] += message.to not in self.alerted
            self.alerted.add(message.to)

    @rule()
    def purge(self):
        kept = {
            key: each for key, each in self.messages.items() if each.state in (*WAITING, "read")
        }
        purged = sum(self.bus.purge(name, older_than=0) for name in RECIPIENTS)
        assert purged == len(self.messages) - len(kept)
        self.messages = kept

    @rule(to=st.sampled_from(sorted(RECIPIENTS)), afterwards=st.sampled_from(["1h", ""]))
    def retain(self, to, afterwards):
        """Under an hour's retention nothing is deleted, and its index must follow every change."""
        ended = [m.id for m in self.messages.values() if m.to == to and m.state not in WAITING]
        self.reached["retained"] += bool(ended and self.client.exists(keys.RETAINED + to))
        self.bus.add_recipient(to, retain="1ms")
        until(lambda: self.are_deleted(to, ended), pause=0.001)
        self.bus.add_recipient(to, retain=afterwards)
        self.end_back_offs_of(to)
        for each in ended:
            del self.messages[each]

    def are_deleted(self, to, ids):
        self.client.zadd(keys.RETAINING, {to: 0}, xx=True)
        retention.finish(self.store)
        return not any(self.client.hexists(keys.STATES, each) for each in ids)

    @invariant()
    def states_agree(self):
        stored = [each for name in RECIPIENTS for each in self.bus.ls(name, all=True)]
        assert {each.id: each.state for each in stored} == {
            key: each.state for key, each in self.messages.items()
        }
        finished = {each.id: self.bus.result(each.id) for each in stored if each.result}
        assert {key: (each.status, each.text) for key, each in finished.items()} == {
            key: each.result for key, each in self.messages.items() if each.result
        }
        for name, queue in self.queues.items():
            entries = self.client.xrange(keys.QUEUE + name)
            assert [fields[b"id"].decode() for _, fields in entries] == queue

    def teardown(self):
        self.reached.update(self.alerts + Counter(each.state for each in self.messages.values()))
        for source in ("dingbus:failed", "dingbus:recovered"):
            assert len(self.bus.ls("postmaster", source=source)) == self.alerts[source]
        for source in ("s", "many"):
            listed = [m.id for n in RECIPIENTS for m in self.bus.ls(n, all=True, source=source)]
            stored = [key for key, m in self.messages.items() if m.envelope["source"] == source]
            assert sorted(listed) == stored
        self.assert_nothing_leaks()

    def assert_nothing_leaks(self):
        reports = [delivery.Report(lease) for lease, _ in self.leases.values()]
        delivery.cycle(self.store, "here", room=0, reports=reports)
        for name in (*RECIPIENTS, "postmaster"):
            for each in self.bus.ls(name):
                (self.bus.withdraw if each.state == "held" else self.bus.archive)(each.id)
            self.bus.purge(name, older_than=0)
        self.client.zadd(keys.DUE + "here", dict.fromkeys(RECIPIENTS, 0), xx=True)
        delivery.cycle(self.store, "here", room=9)
        left = {key.decode(errors="replace") for key in self.client.keys("dingbus:*")}
        for_ever = (keys.GATE, keys.QUEUE, keys.BURST, keys.INVOCATION)
        assert {key for key in left if not key.startswith(for_ever)} <= {
            keys.FORMAT, keys.RECIPIENTS, keys.LAST_ID, keys.COUNTS, keys.WATCH, keys.FAILING,
            keys.LATEST_RESULT, keys.RETAINING,
        }  # fmt: skip
        assert all(self.client.xlen(keys.QUEUE + name) == 0 for name in RECIPIENTS)


def fake_bus():
    # Only RESP2 gives a script the real shape of XREADGROUP's reply on fakeredis.
    return Bus(fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2))


@pytest.mark.parametrize(("kind", "histories"), [("redis", 50), ("fakeredis", 3)])
def test_the_store_follows_the_model_and_leaks_no_key(kind, histories):
    seeded = settings(
        max_examples=histories,
        stateful_step_count=20,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    wanted = {"watermark", "end of a back-off", "dingbus:failed", "dingbus:recovered"}
    wanted |= {"side by side", "past a failing group", "change under a lease", "lost lane"}
    wanted |= {"second result", "handler's result", "retained"}
    wanted |= {"behind in a group", "release", "extend", "lapse", "read and release"}
    wanted |= {"held", "expired", "superseded", "unavailable"}
    reached = Counter()
    with RedisServer(appendonly="no") as server:
        connect = partial(Bus, server.url) if kind == "redis" else fake_bus
        # Any new rule changes what a seed reaches, so it goes on until it has seen everything.
        for number in range(6):
            run_state_machine_as_test(
                seed(number)(partial(Model, connect, reached)), settings=seeded
            )
            if kind == "fakeredis" or wanted <= set(+reached):
                return
    pytest.fail(f"No history reached {wanted - set(+reached)}")
