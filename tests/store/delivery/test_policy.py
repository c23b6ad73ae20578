"""The store under a wake policy, on a clock that the test moves."""

import random
import time
from datetime import datetime

import fakeredis
import pytest

from dingbus import Bus
from dingbus.model import wake_forecast
from dingbus.model.times import to_millis
from dingbus.model.wake_policy import WakePolicy
from dingbus.store import keys
from dingbus.store.agents import wakes
from dingbus.store.agents.sessions import Session
from dingbus.store.delivery import arrivals, delivery, rulings
from dingbus.store.maintenance import sweep
from tests.staging import fill

SECOND, MINUTE, HOUR = 1_000, 60_000, 3_600_000
NINE_AT_NIGHT = to_millis(datetime.fromisoformat("2027-01-04T21:00Z"))
TRANSPORTS = {
    "exec": {"exec": "true", "mode": "coalesced"},
    "tmux": {"tmux": "pane"},
    "claude": {"claude": True},
}


class World:
    """A bus with the recipient ann, and a worker or a waiting hook that takes no time."""

    def __init__(self, monkeypatch):
        self.now, self.dings, self.emitted = NINE_AT_NIGHT, [], 0
        monkeypatch.setattr(time, "time", lambda: (self.now + 0.5) / 1000)
        self.bus = Bus(fakeredis.FakeRedis(server=fakeredis.FakeServer()))
        self.store = self.bus._store

    def declare(self, **options):
        self.bus.add_recipient("ann", **options)
        self.session = options.get("claude") and Session(self.store, "ann", "s")

    def emit(self, **options):
        self.emitted += 1
        return self.bus.emit("ann", source="s", event_id=str(self.emitted), **options).message_id

    def run(self, span):
        """Deliver what falls due from now until just before the end of the span."""
        end = self.now + span
        while self.now < end:
            pause = self._listen() if self.session else self._work()
            self.now = min(self.now + round(min(pause, HOUR) * 1000), end)

    def _work(self):
        cycle = delivery.cycle(self.store, "here", room=1)
        while cycle.leases:
            [lease] = cycle.leases
            if lease.recipient.tmux:
                wakes.go_ahead(self.store, "ann").record()
            self.dings.append((self.now, ids := [each.id for each in lease.messages]))
            report = delivery.Report(lease, ids, next_batch=8)
            cycle = delivery.cycle(self.store, "here", room=1, reports=[report])
        return HOUR if cycle.next_due_in is None else cycle.next_due_in

    def _listen(self):
        look = self.session.listen(str(len(self.dings)), "takes_over")
        if not look.unread:
            return look.pause or look.patience
        options = {"is_ding": True, "is_one_shot": False, "room": 9000, "overhead": 0}
        notices, _ = self.session.prompt("turn", **options)
        self.dings.append((self.now, sorted(each.id for each in notices)))
        self.session.report("shown", "turn")
        self.session.report("finished", "turn")
        return 0

    @property
    def times(self):
        return [at - NINE_AT_NIGHT for at, _ in self.dings]

    @property
    def order(self):
        return [each for _, ids in self.dings for each in ids]

    def alerts(self):
        sweep.finish(self.store)
        return [each.source for each in self.bus.ls("postmaster")]


@pytest.fixture
def world(monkeypatch):
    return World(monkeypatch)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("seed", range(6))
def test_wakes_agrees_with_delivery(world, transport, seed):
    chance = random.Random(f"{transport}{seed}")
    options = {"debounce": 20, "max_delay": 45, "max_wakes": "2/3m", "quiet": "21:03-21:08"}
    options = {key: value for key, value in options.items() if chance.random() < 0.7 and seed}
    world.declare(**TRANSPORTS[transport], **options, remind_after="1d")
    for _ in range(25):
        extras = [{"priority": "high"}, {"no_wake": transport != "claude"}]
        if "debounce" in options:
            extras += [{"supersede": "key"}] * 3 + [{"expires": 7}]
        sent = world.emit(**chance.choice([{}] * 6 + extras))
        world.run(chance.randint(1, chance.choice([SECOND, 30 * SECOND, 2 * MINUTE])))
        if "debounce" in options and chance.random() < 0.1 and world.bus.trace(sent).waits_until:
            world.bus.withdraw(sent)
    world.run(10 * MINUTE)

    rule = WakePolicy.of({**options, "coalesced": True, "transport": transport})
    foreseen = wake_forecast.wakes(rule, arrivals.since(world.store, "ann", 0))
    assert [(at, len(each)) for at, each in foreseen] == [(at, len(i)) for at, i in world.dings]
    delays = [at - int(each, 16) // 1000 for at, ids in world.dings for each in ids]
    found = world.bus.wakes("ann")
    assert (found.wakes, found.longest_delay) == (len(world.dings), max(delays) / 1000)


def test_in_mode_each_a_debounce_ends_once_for_all_that_waited(world):
    world.declare(call="a:b", debounce="20s")
    for _ in range(3):
        world.emit()
    world.now += 20 * SECOND
    [lease] = delivery.cycle(world.store, "here", room=1).leases
    late = world.emit()
    report = delivery.Report(lease, [lease.messages[0].id], next_batch=8)
    [lease] = delivery.cycle(world.store, "here", room=1, reports=[report]).leases
    assert len(lease.messages) == 2
    report = delivery.Report(lease, [each.id for each in lease.messages])
    assert delivery.cycle(world.store, "here", room=1, reports=[report]).leases == []
    world.run(MINUTE)
    assert (world.times, world.order) == ([40 * SECOND], [late])


def test_max_wakes_counts_each_call_of_a_batch_and_no_failure(world):
    world.declare(call="a:b", max_wakes="2/10m")
    ids = fill(world.bus, "ann", 5)
    [lease] = delivery.cycle(world.store, "here", room=1).leases
    delivery.cycle(world.store, "here", room=0, reports=[delivery.Report(lease, [], ids[:1], "no")])
    world.run(30 * MINUTE)
    assert (world.times, world.order) == ([0, 0, 10 * MINUTE, 10 * MINUTE, 20 * MINUTE], ids)


@pytest.mark.parametrize(("order", "places"), [("fifo", [0, 1, 2, 3]), ("priority", [3, 1, 2, 0])])
def test_high_priority_ends_the_wait_for_what_came_before_it(world, order, places):
    world.declare(exec="true", quiet="20:00-22:00", max_wakes="1/1h", debounce="1m", order=order)
    ids = [world.emit(priority="low"), world.emit(), world.emit()]
    world.run(5 * MINUTE)
    ids.append(world.emit(priority="high"))
    world.run(1)
    assert world.order == [ids[place] for place in places]
    later = world.emit()
    world.run(MINUTE)
    traced = world.bus.trace(later)
    assert (traced.waits_for, f"{traced.waits_until:%H:%M}") == ("max_wakes", "22:05")


def test_order_priority_applies_to_a_backlog_and_to_what_is_retried(world):
    world.declare(exec="true")
    normal, high = world.emit(), world.emit(priority="high")
    world.declare(order="priority")
    world.run(1)
    newer = world.emit()
    world.bus.retry(high)
    world.run(1)
    assert world.order == [high, normal, high, newer]


def test_high_priority_that_is_withdrawn_after_the_ruling_wakes_nobody(world, monkeypatch):
    world.declare(exec="true", quiet="20:00-22:00")
    world.emit()
    urgent, rule_on = world.emit(priority="high"), rulings.rule_on
    monkeypatch.setattr(rulings, "rule_on", lambda q: world.bus.withdraw(urgent) and rule_on(q))
    world.run(MINUTE)
    assert world.dings == []


def test_a_worker_that_dies_before_its_ruling_holds_nothing_up(world, monkeypatch):
    world.declare(exec="true", debounce="20s")
    world.emit()
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(rulings, "rule_on", None)
        world.run(1)
    world.run(MINUTE)
    assert world.times == [20 * SECOND]


def test_a_policy_that_cannot_be_read_is_the_fault_of_its_recipient_alone(world):
    world.declare(exec="true", quiet="20:00-22:00", tz="Asia/Tokyo")
    stored = world.store.client.hget(keys.RECIPIENTS, "ann")
    world.store.client.hset(keys.RECIPIENTS, "ann", stored.replace(b"Tokyo", b"Nowhere"))
    world.bus.add_recipient("bob", exec="true")
    world.emit()
    ids = fill(world.bus, "bob", 1)
    world.run(SECOND)
    assert world.order == ids
    assert any("Asia/Nowhere" in each.message for each in world.bus.status().findings)


@pytest.mark.parametrize("change", [{"quiet": None}, {"tz": "Asia/Tokyo"}])
def test_a_change_of_policy_applies_at_once(world, change):
    world.declare(exec="true", quiet="20:00-22:00")
    world.emit()
    world.run(SECOND)
    world.declare(**change)
    world.run(1)
    assert world.times == [SECOND]


def test_a_delayed_message_counts_from_when_it_appears(world):
    world.declare(exec="true", debounce="20s")
    world.emit(delay="10m"), world.emit(delay="1d"), world.bus.withdraw(world.emit(delay="5m"))
    world.run(10 * MINUTE)
    assert world.bus.wakes("ann", since="1m") == wake_forecast.Forecast(1, 1, 20, 20)
    assert world.bus.wakes("ann", since="1h").messages == 1
    sweep.finish(world.store)
    world.run(MINUTE)
    assert world.times == [10 * MINUTE + 20 * SECOND]


def test_a_reminder_waits_too(world):
    world.declare(tmux="pane", quiet="21:01-21:30")
    world.emit()
    world.run(6 * MINUTE)
    sweep.finish(world.store)
    world.run(30 * MINUTE)
    assert world.times == [250, 30 * MINUTE]


def test_after_the_clock_was_set_back_no_wait_is_longer_than_its_option(world):
    world.declare(exec="true", mode="coalesced", debounce="20s", max_wakes="1/1m")
    world.emit(priority="high")
    world.run(SECOND)
    world.emit()
    world.run(SECOND)
    world.now = NINE_AT_NIGHT - HOUR
    delivery.ring_if_due(world.store, "here")
    world.run(MINUTE)
    assert world.times == [0, 20 * SECOND - HOUR]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_wait_is_no_fault_and_does_not_count_towards_alert_after(world, transport):
    world.declare(**TRANSPORTS[transport], quiet="20:00-21:30", alert_after="10m")
    world.emit()
    world.run(29 * MINUTE)
    assert world.alerts() == []
    assert not {"late", "stranded"} & {each.check for each in world.bus.status().findings}
    if transport != "claude":  # Which reads it.
        world.run(10 * MINUTE)
        assert (world.times, world.alerts()) == ([30 * MINUTE], [])
        world.run(2 * MINUTE)
        assert world.alerts() == ["dingbus:stranded"]


def test_with_nobody_listening_only_the_waking_hours_count(world):
    world.declare(claude=True, quiet="22:00-07:00", alert_after="1d")
    world.emit()
    world.now += 42 * HOUR - MINUTE  # Two nights are among them.
    assert world.alerts() == []
    assert "stranded" not in {each.check for each in world.bus.status().findings}
    world.now += 2 * MINUTE
    assert world.alerts() == ["dingbus:stranded"]
