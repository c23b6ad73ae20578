"""The rule alone, against the sentence in the manual, on a clock that the test turns."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dingbus.model.expectation import Declared
from dingbus.model.times import parse_time, to_millis
from dingbus.store.expectations.state import Sighting
from dingbus.store.expectations.watch import Watch, armed

START = 1_800_000_000_000


def alerts(declared, arrivals, looks, start=START):
    """Also counts the searches."""
    state, searches = armed(declared, start), 0
    for now in looks:
        watch = Watch(declared, state.encode().encode(), now)
        while not watch.is_settled:
            _, _, begin, end, *_ = watch.question()
            newest = max((at for at in arrivals if begin <= at < end), default=None)
            watch.hear(Sighting(stage=int(bool(newest)), at=newest))
            searches += 1
        state = watch.state
    return [(each.kind, each.at) for each in state.owed], searches


def declare(**options):
    return Declared(name="e", recipient="r", source="s", **options)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 6), st.integers(0, 12), st.sets(st.integers(0, 39), max_size=25))
def test_alerts_follow_the_deadlines_and_the_arrivals(every, grace, seconds):
    arrivals = {START + 1000 * second + 500 for second in seconds}
    ticks = range(START + 500, START + 40_001, 500)
    deadlines = {START + 1000 * (n * every + grace) for n in range(1, 41)}
    expected, has_come, is_overdue = [], False, False
    for now in ticks:
        if now in arrivals:
            expected += [("recovered", now)] * is_overdue
            has_come, is_overdue = True, False
        elif now in deadlines:
            expected += [("overdue", now)] * (not has_come and not is_overdue)
            has_come, is_overdue = False, not has_come
    declared = declare(every=every, grace=grace)
    assert alerts(declared, arrivals, ticks)[0] == expected

    # One late look tells of any miss, and of how it stands now.
    late = [kind for kind, _ in alerts(declared, arrivals, ticks[-1:])[0]]
    assert late == (["overdue"] if is_overdue else ["overdue", "recovered"] if expected else [])


def test_a_year_of_missed_deadlines_is_one_alert_and_little_work():
    later = START + 365 * 86_400_000
    for schedule in ({"every": "1s"}, {"cron": "* * * * *"}):
        assert alerts(declare(**schedule, grace="5s"), [], [later]) == ([("overdue", later)], 2)


def test_a_deadline_follows_its_zone_across_a_change_of_clocks():
    declared = declare(cron="0 6 * * *", tz="Europe/Berlin", grace="1h")
    start, before, deadline = (
        to_millis(parse_time(f"2027-03-{text}Z")) for text in ("27T12:00", "28T04:59", "28T05:00")
    )
    assert alerts(declared, [], [before, deadline], start)[0] == [("overdue", deadline)]
