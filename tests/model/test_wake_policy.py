"""The wake rule by itself, with time passed in."""

import random
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from dingbus.model.times import from_millis, to_millis
from dingbus.model.wake_forecast import Arrival, Forecast, forecast, wakes
from dingbus.model.wake_policy import Demand, QuietHours, Rate, Wait, WakePolicy

SECOND, MINUTE, HOUR = 1_000, 60_000, 3_600_000
CLOCK_CHANGES = [
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
]


def at(text):
    return to_millis(datetime.fromisoformat(text))


def policy(**options):
    return WakePolicy.of({"coalesced": True, **options})


def is_quiet(rule, instant):
    local = from_millis(instant).astimezone(ZoneInfo(rule.tz))
    minute, (start, end) = local.hour * 60 + local.minute, rule.quiet
    return start <= minute < end if start < end else not end <= minute < start


def some_case(seed):
    """A policy, and a day of messages around a change of the clocks."""
    chance = random.Random(seed)
    zone, change = chance.choice(CLOCK_CHANGES)
    options = {
        "debounce": chance.choice([20, 600]),
        "max_delay": chance.choice([10, 900]),
        "max_wakes": f"{chance.randint(1, 6)}/{chance.choice(['10m', '1h', '5h'])}",
        "quiet": str(QuietHours(*chance.sample(range(0, 1440, 15), 2))),
    }
    rule = policy(tz=zone, **{key: each for key, each in options.items() if chance.random() < 0.7})
    now, arrivals = at(change) - 12 * HOUR, []
    for _ in range(60):
        now += chance.randint(1, chance.choice([SECOND, MINUTE, 2 * HOUR]))
        arrivals.append(Arrival(now, is_urgent=chance.random() < 0.05))
    return rule, arrivals


def test_no_message_is_dropped_and_only_high_priority_breaks_a_limit():
    for seed in range(300):
        rule, arrivals = some_case(seed)
        made = list(wakes(rule, arrivals))
        assert [each for _, woken_for in made for each in woken_for] == arrivals
        for index, (time, woken_for) in enumerate(made):
            first, last = woken_for[0].at, woken_for[-1].at
            if any(each.is_urgent for each in woken_for):
                assert time - next(each.at for each in woken_for if each.is_urgent) <= 250
                continue
            assert not (rule.quiet and is_quiet(rule, time))
            if rule.max_wakes and index >= rule.max_wakes.wakes:
                assert time - made[index - rule.max_wakes.wakes][0] >= rule.max_wakes.seconds * 1000
            if rule.debounce:
                earliest = min(last + rule.debounce, first + rule.max_delay)
                assert time >= earliest if rule.quiet or rule.max_wakes else time == earliest


def test_a_wait_ends_exactly_when_it_says():
    for seed in range(300):
        rule, arrivals = some_case(seed)
        for before, each in pairwise(arrivals[:20]):
            demand = Demand(before.at, each.at, nth_last_wake=before.at - MINUTE)
            if wait := rule.wait(demand, each.at):
                assert rule.wait(demand, wait.until - 1).until == wait.until
                assert rule.wait(demand, wait.until) is None
                assert rule.time_waited(demand, each.at, wait.until) == wait.until - each.at


@pytest.mark.parametrize(("zone", "change"), CLOCK_CHANGES)
def test_quiet_hours_end_at_the_first_minute_that_the_clocks_show_outside_them(zone, change):
    chance = random.Random(zone)
    for _ in range(100):
        rule = policy(tz=zone, quiet=str(QuietHours(*chance.sample(range(0, 1440, 30), 2))))
        now = free = at(change) + chance.randint(-24, 6) * 30 * MINUTE
        while is_quiet(rule, free):
            free += 30 * MINUTE
        assert rule.quiet.first_free(now, zone) == free


@pytest.mark.parametrize(
    ("hours", "evening", "morning"),
    [
        ("22:00-07:00", "2027-03-27T22:00+01:00", "2027-03-28T07:00+02:00"),
        ("22:00-07:00", "2027-10-30T22:00+02:00", "2027-10-31T07:00+01:00"),
        ("22:00-02:30", "2027-03-27T23:00+01:00", "2027-03-28T03:00+02:00"),
    ],
)
def test_quiet_hours_follow_clock_changes(hours, evening, morning):
    demand, now = Demand(at(evening), at(evening)), at(evening)
    assert policy(quiet=hours, tz="Europe/Berlin").wait(demand, now) == Wait("quiet", at(morning))


def test_only_the_nights_of_a_week_count_as_waiting():
    noon = at("2027-01-04T12:00Z")
    rule = policy(quiet="22:00-07:00", coalesced=False)
    assert rule.time_waited(Demand(noon, noon), noon, noon + 7 * 24 * HOUR) == 7 * 9 * HOUR


def test_a_storm_that_never_pauses_wakes_every_ten_debounces():
    storm = [Arrival(second * SECOND) for second in range(0, 399, 7)]
    assert forecast(policy(debounce=20), storm) == Forecast(57, 2, 102, 200)


def test_messages_that_supersede_each_other_cannot_put_the_ding_off_for_ever():
    storm = [Arrival(second * SECOND, gone_at=(second + 7) * SECOND) for second in range(0, 99, 7)]
    assert next(wakes(policy(debounce=20, max_delay=60), storm))[0] == 60 * SECOND


def test_spellings():
    assert [str(Rate.parse(each)) for each in ("6/1h", " 6 / 60m", "6/hour")] == ["6/1h"] * 3
    assert str(QuietHours.parse("9:30 \u2013 24:00")) == "09:30-00:00"
