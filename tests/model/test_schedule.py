"""Slots, with time passed in."""

import json
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dingbus import InvalidInput
from dingbus.model.schedule import Cron, Interval, check_cron
from dingbus.model.source import Source, validate_options
from dingbus.model.times import to_millis
from tests.harness import SAMPLES

HOUR = 3_600_000
SAMPLE_FILE = SAMPLES / "cron_cases.json"
SAMPLE_CASES = json.loads(SAMPLE_FILE.read_text())["cases"] if SAMPLE_FILE.exists() else []


def at(text):
    return to_millis(datetime.fromisoformat(text))


def slots(expression, zone, after, count):
    schedule = Cron(ZoneInfo(zone), check_cron(expression))
    return [schedule.local(slot).isoformat() for slot in islice(schedule.after(at(after)), count)]


def source(**options):
    return Source(name="s", to="ops", host="here", **options)


@pytest.mark.parametrize("case", SAMPLE_CASES, ids=lambda case: case["id"])
def test_sample_case(case):
    assert slots(case["expr"], case["zone"], case["after"], len(case["next"])) == case["next"]


@pytest.mark.parametrize("own_zone", ["UTC", "America/Los_Angeles", "Europe/Berlin"])
def test_a_daily_job_fires_once_on_both_clock_change_days_whatever_the_hosts_zone(
    newcomer, own_zone
):
    lines = newcomer(
        *("source", "slots", "--cron", "30 2 * * *", "--tz", "Europe/Berlin", "-n", 365),
        *("--after", "2026-01-01T00:00:00+01:00"),
        env={"TZ": own_zone},
    ).out.splitlines()
    assert len({line[:10] for line in lines if line.startswith("2026")}) == 365
    assert [line for line in lines if line[5:10] in ("03-29", "10-25")] == [
        "2026-03-29T03:00:00+02:00",
        "2026-10-25T02:30:00+02:00",
    ]
    assert not newcomer.home.exists()


def test_slots_end_with_the_calendar(newcomer):
    shown = newcomer("source", "slots", "--cron", "@yearly", "--after", "2999-06-01", "-n", 8000)
    assert shown.out.endswith("9999-01-01T00:00:00+00:00\n")


@pytest.mark.parametrize(
    ("nickname", "first"),
    [
        ("@hourly", "2026-07-15T11:00"),
        ("@DAILY", "2026-07-16T00:00"),
        ("@midnight", "2026-07-16T00:00"),
        ("@weekly", "2026-07-19T00:00"),
        ("@monthly", "2026-08-01T00:00"),
        (" @yearly ", "2027-01-01T00:00"),
        ("@annually", "2027-01-01T00:00"),
    ],
)
def test_nicknames(nickname, first):
    assert slots(nickname, "Asia/Tokyo", "2026-07-15T10:30+09:00", 1) == [f"{first}:00+09:00"]


def test_a_start_in_the_repeated_hour_gives_no_slot_that_is_past():
    assert slots("30 2 * * *", "Europe/Paris", "2026-10-25T02:10+01:00", 1) == [
        "2026-10-26T02:30:00+01:00"
    ]


def test_every_counts_from_the_epoch():
    assert Interval(ZoneInfo("Asia/Kolkata"), 7_000).next(15_000) == 21_000


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    expression=st.sampled_from(
        ["30 2 * * *", "*/30 * * * *", "0 0 * * *", "15,45 1-3 * * 0", "0,30 0,23 * * *"]
    ),
    change=st.sampled_from(
        [
            ("Europe/Berlin", "2026-03-29T01:00Z"),
            ("Europe/Berlin", "2026-10-25T01:00Z"),
            ("America/Havana", "2026-03-08T05:00Z"),
            ("America/Havana", "2026-11-01T05:00Z"),
            ("America/Nuuk", "2026-03-29T01:00Z"),
            ("America/Santiago", "2026-04-05T03:00Z"),
            ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
        ]
    ),
    before=st.integers(0, 400),
    after=st.integers(0, 400),
    most=st.integers(1, 5),
)
def test_shortcuts_agree_with_visiting_each_slot(expression, change, before, after, most):
    schedule = Cron(ZoneInfo(change[0]), expression)
    start, end = at(change[1]) - before * HOUR // 4, at(change[1]) + after * HOUR // 4
    each = list(schedule.between(start, end))
    assert schedule.count(start, end) == len(each)
    assert schedule.newest(start, end, most) == each[-most:]


def test_date_is_the_slots_local_day():
    daily = source(cron="0 1 * * *", tz="Asia/Tokyo", event_id="check-{date}")
    assert daily.event_id_for(at("2026-07-30T16:00Z")) == "check-2026-07-31"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cron": "0 6,18 * * *", "event_id": "{date}"}, "event_id: .* same id"),
        ({"cron": "0 6,18 29 2 *", "event_id": "{date}"}, "event_id: .* same id"),
        ({"cron": "30 23 * * *", "tz": "America/Nuuk", "event_id": "{date}"}, "same id"),
        ({"every": "86399s", "event_id": "{date}"}, "event_id: .* same id"),
        ({"cron": "@daily", "event_id": "nightly"}, "event_id: .* same id"),
        ({"cron": "@daily", "event_id": "{day}"}, "event_id: .* unknown placeholder"),
        ({"cron": "0 0 30 2 *"}, "cron: .* never fires"),
        ({"cron": "0 0 32 * *"}, "cron: .* bad day-of-month"),
        ({"cron": "*/90 * * * *"}, "cron: .* use every, with 90m"),
        ({"cron": "0 */36 * * *"}, "cron: .* use every, with 36h"),
        ({"cron": "0 25 * * *"}, "cron: .* bad hour"),
        ({"cron": "0 0 6 * * *"}, "cron: .* five fields"),
        ({"cron": "@reboot"}, "cron: .* five fields"),
        ({"cron": "@daily", "tz": "Europe/Berln"}, "tz: .* did you mean Europe/Berlin"),
        ({"cron": "@daily", "tz": "../../etc/passwd"}, "tz: .* not a time zone"),
        ({"cron": "@daily", "every": "1h"}, "exactly one"),
        ({}, "exactly one"),
        ({"every": "500ms"}, "every: .* whole number of seconds"),
        ({"every": "1h", "command": []}, "command: must name a program"),
        ({"every": "1h", "skip_empty": True}, "skip_empty: .* no command"),
        ({"every": "1h", "since": "0001-01-05"}, "since: "),
        ({"follow": True}, "command: is required"),
        ({"follow": True, "command": "x", "timeout": "1s"}, "timeout: is for recurring"),
        ({"every": "1h", "subjcet": "x"}, "did you mean subject"),
    ],
)
def test_mistakes_name_their_option(options, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        validate_options("s", {"to": "ops", **options})
