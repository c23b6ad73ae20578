"""Cron expressions, as people type them."""

import pytest

from dingbus.model.schedule import check_cron


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("0 9 * * SAT-SUN", "0 9 * * sat,sun"),
        ("0 9 * * 6-0", "0 9 * * 6,0"),
        ("0 9 * * 7-1", "0 9 * * 0,1"),
        ("0 9 * * wed,fri-mon/2", "0 9 * * wed,fri,sun"),
        ("0 9 * * Monday-Friday", "0 9 * * mon-fri"),
        ("0 22-02 * november-feb *", "0 22,23,0,1,2 * nov,dec,jan,feb *"),
        ("0 9 * sept Tues, thurs", "0 9 * sep tue,thu"),
        ("50-10/10 * * * *", "50,0,10 * * * *"),
        ("0-0 9-17 L 1-12 5-7", "0-0 9-17 l 1-12 5-7"),
    ],
)
def test_a_range_may_wrap_round_and_a_name_be_spelled_out(typed, plain):
    assert check_cron(typed) == check_cron(plain) == plain


def test_a_weekend_has_two_slots(newcomer):
    arguments = ["--cron", "0 9 * * sat-sun", "--after", "2026-07-15T00:00Z", "-n", 3]
    days = [line[:10] for line in newcomer("source", "slots", *arguments).out.splitlines()]
    assert days == ["2026-07-18", "2026-07-19", "2026-07-25"]


@pytest.mark.parametrize(
    ("typed", "takes"),
    [
        ("60 * * * *", "0 to 59"),
        ("0 25-2 * * *", "0 to 23"),
        ("0 0 0 * *", "1 to 31"),
        ("0 0 1 13 *", "jan to dec"),
        ("0 0 * * sat-son", "sun to sat"),
    ],
)
def test_a_bad_field_says_what_it_takes(typed, takes):
    with pytest.raises(ValueError, match=takes):
        check_cron(typed)


@pytest.mark.parametrize(
    ("zone", "ending"), [("GMT+2", "name a place, as Asia/Tokyo."), ("Berlin", "Europe/Berlin?")]
)
def test_the_hint_for_a_zone_never_means_another_time(newcomer, zone, ending):
    refused = newcomer("source", "slots", "--cron", "@daily", "--tz", zone, status=2)
    assert refused.err.strip().endswith(ending)
