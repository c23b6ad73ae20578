"""Which of the slots that a source owes make an event, with time passed in."""

from datetime import datetime

import pytest

from dingbus.model.schedule import DAY
from dingbus.model.source import Source
from dingbus.model.times import to_millis
from dingbus.scheduler.catch_up import Slot, plan
from dingbus.store.sources.state import State

HOUR = DAY // 24


def source(**options):
    return Source(name="s", to="ops", host="here", **options)


@pytest.mark.parametrize(
    ("policy", "kept", "skipped"),
    [
        ("latest", [Slot(15 * HOUR, 5)], (11 * HOUR, 14 * HOUR, 4)),
        ("all", [Slot(hour * HOUR, 1) for hour in (13, 14, 15)], (11 * HOUR, 12 * HOUR, 2)),
        ("none", [], (11 * HOUR, 15 * HOUR, 5)),
    ],
)
def test_catch_up(policy, kept, skipped):
    hourly = source(every="1h", catch_up=policy, max_catch_up=3)
    found = plan(hourly, State(last_slot=10 * HOUR), now=15 * HOUR + 600_000)
    assert found.kept == kept
    assert (found.skipped.slot, found.skipped.last_slot, found.skipped.count) == skipped


@pytest.mark.parametrize("policy", ["latest", "all", "none"])
def test_a_slot_on_time_fires_under_every_policy(policy):
    found = plan(source(every="1h", catch_up=policy), State(last_slot=HOUR), now=2 * HOUR + 900)
    assert (found.kept, found.skipped) == ([Slot(2 * HOUR)], None)


def test_a_slot_before_the_declaration_counts_as_missed_however_recent():
    state = State(since=HOUR, declared_at=2 * HOUR + 1)
    assert plan(source(every="1h", catch_up="none"), state, now=2 * HOUR + 2).kept == []


@pytest.mark.parametrize(
    ("options", "slots_a_year", "most_visits"),
    [
        ({"every": "1s"}, 365 * 86_400, 1_000),
        ({"cron": "* * * * *", "tz": "Europe/Berlin"}, 365 * 1_440, 12_000),
    ],
)
def test_a_missed_year_is_not_walked(monkeypatch, options, slots_a_year, most_visits):
    declared = source(catch_up="all", **options)
    kind, visits = type(declared.schedule), []
    after = kind.after
    monkeypatch.setattr(kind, "after", lambda *args: (visits.append(s) or s for s in after(*args)))
    start = to_millis(datetime.fromisoformat("2026-01-01T12:00Z"))
    found = plan(declared, State(last_slot=start), now=start + 365 * DAY)
    assert (len(found.kept), found.skipped.count) == (100, slots_a_year - 100)
    assert len(visits) < most_visits
