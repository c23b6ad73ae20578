"""DINGs side by side, on a clock that the test moves. The model test has the rule of order."""

import json

import pytest

from dingbus.store import keys
from dingbus.store.delivery import delivery
from dingbus.store.stats import stats
from tests.staging import fill
from tests.store.backup import checks
from tests.store.delivery.test_policy import HOUR, MINUTE, SECOND, World


class Worker(World):
    """It keeps each lease until the test ends it. Messages go by their subjects."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.held = {}

    def send(self, *subjects, **options):
        """The letter of `a1` is its group, and `1` has none."""
        return [self.emit(subject=each, group=each[:-1] or None, **options) for each in subjects]

    def start(self, after=0, reports=()):
        self.now += after
        renew = {each.name: each.token for each in self.held.values()}
        leases = []
        for _ in range(10):
            cycle = delivery.cycle(self.store, "here", room=9, reports=reports, renew=renew)
            assert not cycle.lost
            leases, reports = leases + cycle.leases, ()
            if cycle.next_due_in != 0:
                break
        else:
            pytest.fail("The worker would spin.")
        started = {" ".join(m.subject for m in each.messages): each for each in leases}
        self.held |= started
        return list(started)

    def end(self, name, back_off=None):
        lease = self.held.pop(name)
        ids = [each.id for each in lease.messages]
        failed = delivery.Report(lease, [], ids, "no", wait=back_off or 0)
        return self.start(reports=[failed if back_off else delivery.Report(lease, ids)])

    def progress(self):
        return stats.progress(self.store, ["ann"])[0]


@pytest.fixture
def worker(monkeypatch):
    return Worker(monkeypatch)


def test_long_groups_take_turns_with_the_others(worker):
    worker.declare(exec="true", concurrency=2)
    worker.send("a1", "a2", "a3", "b1", "b2", "b3", "c1", "1")
    assert worker.start() == ["a1", "b1"]
    assert [worker.end(each) for each in ("a1", "b1", "c1")] == [["c1"], ["1"], ["a2"]]


def test_priority_goes_first_among_groups_and_within_one(worker):
    worker.declare(exec="true", concurrency=2, order="priority")
    worker.send("a1", "a2", "b1", "c1", "d1")
    assert worker.start() == ["a1", "b1"]
    worker.send("a3", "d2", priority="high")
    assert [worker.end(each) for each in ("b1", "a1", "a3")] == [["d2"], ["a3"], ["c1"]]


def test_each_group_has_its_own_back_off_and_retry_ends_only_that(worker):
    worker.declare(exec="true", concurrency=2)
    first, *_ = worker.send("a1", "a2", "b1")
    worker.start()
    assert worker.end("a1", back_off=60) == worker.end("b1", back_off=60) == []
    worker.bus.retry(first)
    assert worker.start() == ["a1"]
    assert worker.start(after=59 * SECOND) == []
    assert worker.start(after=SECOND) == ["b1"]


def test_many_failures_at_one_moment_raise_no_alarm_but_lasting_ones_do(worker):
    worker.declare(exec="true", concurrency=4, max_attempts=3)
    worker.send("1", "2", "3", "4")
    for alerts in ([], [], ["dingbus:failed"]):
        for name in worker.start(after=MINUTE):
            worker.end(name, back_off=1)
        assert worker.alerts() == alerts


def test_an_alert_does_not_count_the_other_groups_backlog_as_affected(worker):
    worker.declare(exec="true", concurrency=2, max_attempts=1)
    failing, *_ = worker.send("a1", "b1", "b2", "b3")
    worker.start()
    worker.end("a1", back_off=1)
    [alert] = worker.bus.ls("postmaster")
    assert alert.subject == f"The DING for message {failing} to ann failed"


def test_the_debounce_binds_new_messages_while_old_ones_run_or_fail(worker):
    worker.declare(exec="true", concurrency=3, debounce=20)
    worker.send("a1", "b1")
    assert worker.start() == []
    assert worker.start(after=20 * SECOND) == ["a1", "b1"]
    worker.end("b1", back_off=10)
    [late] = worker.send("c1")
    assert (worker.start(), worker.bus.trace(late).waits_for) == ([], "debounce")
    assert worker.start(after=10 * SECOND) == ["b1"]
    assert worker.start(after=10 * SECOND) == ["c1"]


def test_max_wakes_counts_those_under_way_and_not_those_that_failed(worker):
    worker.declare(exec="true", concurrency=8, max_wakes="2/1h")
    worker.send("1", "2", "3", "4")
    assert worker.start() == ["1", "2"]
    worker.end("2")
    assert worker.end("1", back_off=2 * 3600) == ["3"]
    assert worker.start(after=HOUR) == ["4"]


def test_high_priority_frees_what_waits_and_not_what_comes_while_it_runs(worker):
    worker.declare(exec="true", concurrency=8, quiet="20:00-22:00")
    worker.send("a1", "b1")
    assert worker.start() == []
    worker.send("b2", priority="high")
    assert worker.start() == ["a1", "b1"]
    assert worker.end("b1") == ["b2"]
    worker.send("c1")
    assert worker.start(after=MINUTE) == []
    assert worker.start(after=HOUR) == ["c1"]


def test_one_hanging_ding_among_others_is_late(worker):
    worker.declare(exec="true", concurrency=2, timeout=30)
    worker.send("a1", "b1", "b2")
    worker.start()
    worker.end("a1")
    began = worker.now
    worker.start(after=20 * SECOND)
    assert worker.progress().due_at > worker.now
    worker.start(after=MINUTE)
    assert worker.progress().due_at == began + 30 * SECOND


def test_a_clock_that_is_set_back_prolongs_no_lease_and_no_back_off(worker):
    worker.declare(exec="true", concurrency=2)
    worker.send("a1", "b1")
    worker.start()
    worker.end("a1", back_off=1)
    del worker.held["b1"]  # Its worker dies.
    worker.now -= HOUR
    delivery.ring_if_due(worker.store, "here")
    assert worker.start() == ["a1"]
    assert worker.start(after=4 * SECOND) == ["b1"]


def test_the_lanes_of_a_cycle_whose_reply_was_lost_are_free_at_once(worker):
    worker.declare(exec="true", concurrency=2)
    worker.send("a1", "b1")
    delivery.cycle(worker.store, "here", room=9, token="lost")
    assert len(delivery.cycle(worker.store, "here", room=9, unanswered=["lost"]).leases) == 2


def test_a_concurrent_recipient_leaves_room_for_its_neighbours(worker):
    worker.declare(exec="true", concurrency=8)
    worker.send(*"12345678")
    worker.bus.add_recipient("bob", exec="true")
    worker.bus.emit("bob", source="s", event_id="1")
    leases = delivery.cycle(worker.store, "here", room=4).leases
    assert [each.recipient.name for each in leases] == ["ann", "ann", "ann", "bob"]


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("how", ["read", "taken"])
def test_what_is_given_back_during_its_ding_gets_another_and_no_result(worker, concurrency, how):
    worker.declare(exec="true", concurrency=concurrency, auto_archive=True)
    first, _ = worker.send("a1", "a2")
    assert worker.start() == ["a1"]
    worker.bus.read(first) if how == "read" else worker.bus.next("ann", invocation="a")
    worker.bus.release(first)
    assert worker.end("a1") == ["a2"]
    assert worker.bus.trace(first).message.result is None
    assert worker.end("a2") == ["a1"]
    assert worker.end("a1") == []
    assert worker.bus.trace(first).message.result.status == "done"


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_handler_that_always_gives_back_is_slowed_and_then_stopped(worker, concurrency):
    worker.declare(exec="true", concurrency=concurrency, max_attempts=3)
    [first] = worker.send("a1")

    def give_back():
        worker.bus.read(first)
        worker.bus.release(first)
        return worker.end("a1")

    assert worker.start() == give_back() == ["a1"]
    for back_off in (SECOND, 2 * SECOND):
        assert give_back() == worker.start(back_off - 1) == []
        assert worker.start(1) == ["a1"]
    assert give_back() == worker.start(HOUR) == []
    trace = worker.bus.trace(first)
    assert (trace.message.state, trace.message.delivery) == ("unread", "failed")
    assert trace.history[-2].detail == "it was given back 4 times"
    assert len(worker.bus.ls("postmaster")) == 1
    worker.bus.retry(first)
    assert worker.start() == give_back() == ["a1"]


def test_groups_keep_their_order_through_export_and_import(bus):
    bus.add_recipient("ann", exec="true", concurrency=3)
    (a1, a2), [b1] = fill(bus, "ann", 2, group="a"), fill(bus, "ann", 1, source="t", group="b")
    delivery.cycle(bus._store, "here", room=9)
    lines = checks.exported(bus)
    bus._store.client.flushall()
    checks.import_lines(bus, lines)

    leases = delivery.cycle(bus._store, "here", room=9).leases
    done = [delivery.Report(leases[0], [a1])]
    leases += delivery.cycle(bus._store, "here", room=9, reports=done).leases
    assert [each.messages[0].id for each in leases] == [a1, b1, a2]


def test_a_turn_has_all_that_waits_in_one_conversation(worker):
    worker.declare(exec="true", concurrency=2)
    declared = json.loads(worker.store.client.hget(keys.RECIPIENTS, "ann"))
    worker.store.client.hset(keys.RECIPIENTS, "ann", json.dumps({**declared, "acp": "agent"}))
    worker.send("a1", "1", "a2", "2", "b1", body="text")
    assert worker.start(after=2 * SECOND) == ["a1 a2", "1 2"]
    turn = worker.held["a1 a2"]
    assert turn.is_turn
    assert [(each.body, each.attempts) for each in turn.messages] == [(b"text", 1)] * 2

    worker.send("3", "4")
    assert worker.start(after=HOUR) == []
    assert worker.end("a1 a2") == ["b1"]
    assert worker.end("b1") == []
    assert worker.end("1 2") == ["3 4"]
