"""Durations and times, as people type them."""

from itertools import chain
from typing import get_args

import pytest

from dingbus import InvalidInput
from dingbus.model import declaration
from dingbus.model.times import format_duration, parse_duration, parse_time, parse_wait


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("1m", 60), ("7D", 604_800), ("1H30M", 5_400), ("1M30S", 90), ("250MS", 0.25),
        ("5 Min", 300), ("2 hours 1 minute", 7_260), ("1M 30 Seconds", 90), (" 1.5h ", 5_400),
        (".5h", 1_800),
    ],
)  # fmt: skip
def test_a_duration_is_understood(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("1M", "write 1m for minutes, or days, as 30d"),
        (" 6 M ", "write 6m for minutes, or days, as 180d"),
        ("1M15d", "minutes or months"),
        ("1 month", "write days"),
        ("2y", "write days"),
        ("45", "give it a unit, as in 45s, 45m"),
        ("soon", "write it like 90s"),
    ],
)
def test_an_unclear_duration_is_refused_with_its_cause(typed, advice):
    with pytest.raises(ValueError, match=advice):
        parse_duration(typed)


def test_nobody_waits_for_months():
    assert parse_wait("5M") == 300


def test_a_lone_capital_m_deletes_and_declares_nothing(user, bus):
    bus.add_recipient("ann")
    for command in (
        "purge ann --older-than 1M",
        "emit ann --source ci --event-id 1 --expires 1M",
        "source add monthly --to ann --every 1M",
        "recipient add ann --alert-after 1M",
    ):
        assert "minutes or months" in user(*command.split(), status=2).err
    with pytest.raises(InvalidInput, match="minutes or months"):
        bus.purge("ann", older_than="1M")
    assert "created" in user("emit", "ann", "--source=ci", "--event-id=1", "--wait=1M").out


def test_a_time_is_understood_or_refused_with_its_cause():
    assert parse_time("2026-02-03 06:00 utc").isoformat() == "2026-02-03T06:00:00+00:00"
    with pytest.raises(ValueError, match=r"is not a time: day .*range"):
        parse_time("2026-02-30")
    with pytest.raises(ValueError, match="write it like 2026-07-31"):
        parse_time("03/02/2026")


def test_a_capital_m_is_minutes_where_no_month_is_plausible(user):
    (user.folder / "dingbus.toml").write_text(
        """
        recipients.ann = { timeout = "5M", remind_after = "5M", mail_repeat_gap = "5M" }
        sources.job = { to = "ann", every = "1h", timeout = "5M" }
        routes.ci = { kind = "github", secret_env = "SECRET", to = "ann", rate_limit = "60/1M" }
        """
    )
    user("check")
    assert user("recipient", "add", "ann", "--timeout", "5M", "--json").json["timeout"] == 300


def test_a_wait_still_takes_a_capital_m_for_minutes(user, bus):
    bus.add_recipient("ann")
    assert bus.emit("ann", source="s", event_id="1", wait="1M").state == "unread"
    assert bus.send("ann", sender="ann", wait="1M").state == "unread"
    assert len(bus.wait("ann", timeout="1M")) == 2
    user("send", "ann", "--as=ann", "--body=text", "--wait=1M")
    user("wait", "ann", "--timeout=1M")


@pytest.mark.parametrize(
    "typed",
    ["0s", "250ms", "1.5s", "90s", "2m30s", "90m", "2h30m", "1h30m15s", "36h", "4d4h", "365d"],
)
def test_a_duration_prints_as_it_was_typed(typed):
    assert format_duration(parse_duration(typed)) == typed


def test_every_option_in_seconds_is_shown_as_a_duration(user):
    fields = (kind.model_fields.items() for kind in get_args(declaration.Declaration))
    in_seconds = {name for name, field in chain(*fields) if "float" in str(field.annotation)}
    assert {"timeout"} < in_seconds <= declaration.DURATIONS
    for span in ("1d", "2h30m"):
        (user.folder / "dingbus.toml").write_text(f'[recipients.ann]\nalert_after = "{span}"')
        changes = user("apply").out
    assert 'alert_after: "1d" -> "2h30m"' in changes
