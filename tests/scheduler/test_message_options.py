"""The options that a source gives each of its messages."""

from datetime import timedelta

import pytest

from dingbus import InvalidInput
from tests.harness import until
from tests.scheduler.helpers import EPOCHAL, EPOCHAL_SLOTS, bodies, owing, tick_here

BEHIND = {"to": "ops", "every": EPOCHAL, "since": owing(5), "catch_up": "all"}


def unread_days(bus):
    return [message.event_id[:10] for message in bus.ls("ops")]


@pytest.mark.parametrize(
    ("options", "left"),
    [({"supersede": "report"}, 1), ({"expires": "1h"}, 1), ({"expires": "3651d"}, 2)],
)
def test_a_catch_up_leaves_only_the_reports_that_still_count(bus, store, options, left):
    bus.add_source("report", **BEHIND, command="echo fine", **options)
    tick_here(store)
    assert unread_days(bus) == EPOCHAL_SLOTS[-left:]
    assert len(bus.ls("ops", all=True)) == 5


def test_a_pollers_lines_do_not_age_with_the_slot_that_found_them(bus, store):
    bus.add_source("feed", **BEHIND, each_line=True, command="echo news", expires="1h")
    tick_here(store)
    assert bodies(bus, "ops") == [b"news"]


def test_they_are_flags_of_source_add(user, bus):
    flags = ["--supersede", "daily", "--priority", "HIGH", "--expires", "2h", "--no-wake"]
    user("source", "add", "report", "--to", "ops", "--every", EPOCHAL, *flags)
    for _ in range(2):
        user("source", "run", "report")
    [message] = bus.ls("ops")
    assert message.priority == "high"
    assert abs(message.expires_at - message.created_at - timedelta(hours=2)).total_seconds() < 1
    assert "no-wake" in user("trace", message.id, "--json").out


def test_a_delay_and_a_group(user, bus):
    user("source", "add", "s", "--to", "ops", "--every", EPOCHAL, "--delay", "2h", "--group", "g")
    user("source", "run", "s")
    [message] = bus.ls("ops", all=True)
    assert (message.state, message.group) == ("scheduled", "g")
    assert abs(message.appears_at - message.created_at - timedelta(hours=2)).total_seconds() < 1


def test_times_survive_storage_and_a_second_apply_changes_nothing(user, tmp_path):
    (tmp_path / "dingbus.toml").write_text(
        f'[recipients.ops]\n[sources.s]\nto = "ops"\nevery = "{EPOCHAL}"\n'
        'at = 2999-01-04T09:00:00+01:00\nexpires = "2999-02-01 00:00Z"\n'
    )
    user("apply")
    assert user("apply", "--json").lines == []
    user("source", "run", "s")
    message = user("ls", "ops", "--scheduled", "--json").json
    assert message["appears_at"] == "2999-01-04T08:00:00.000Z"
    assert message["expires_at"] == "2999-02-01T00:00:00.000Z"


def test_delay_and_at_exclude_each_other(bus):
    with pytest.raises(InvalidInput, match="delay or at"):
        bus.add_source("s", to="ops", every="1h", delay="1m", at="2999-01-01")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--expires", "2020-01-01"], "expire at once"),
        (["--supersede", "k", "--delay", "1d"], "superseded before it appears"),
    ],
)
def test_a_source_whose_messages_could_never_be_read_is_warned_of(user, bus, flags, cause):
    declaration = ["source", "add", "s", "--to", "ops", "--cron", "@daily"]
    assert cause in user(*declaration, *flags).err
    assert any(cause in finding.message for finding in bus.status().findings)
    user(*declaration, "--supersede", "k", "--delay", "23h", "--expires", "2999-01-01")
    assert not any("in vain" in finding.message for finding in bus.status().findings)


def test_a_long_running_source_has_them_too_and_a_lines_own_key_wins(user, bus, tmp_path):
    (tmp_path / "lines").write_text('a\n{"supersede": "own", "body": "b"}\nc\n')
    (tmp_path / "dingbus.toml").write_text(
        '[recipients.ops]\n[sources.feed]\nto = "ops"\nfollow = true\nrestart = "on-failure"\n'
        'command = "cat lines"\nsupersede = "state"\npriority = "low"\n'
    )
    user("apply")
    user.start_worker()
    until(lambda: len(bus.ls("ops", all=True)) == 3)
    assert [(each.body, each.priority) for each in bus.wait("ops")] == [
        (b"b", "low"),
        (b"c", "low"),
    ]


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--expires", "soon"),
        ("--expires", "0s"),
        ("--at", "noon"),
        ("--delay", "5"),
        ("--group", ""),
    ],
)
def test_a_bad_value_is_refused_and_nothing_is_stored(user, bus, flag, value):
    refusal = user("source", "add", "s", "--to", "ops", "--every", "1h", flag, value, status=2)
    assert flag.strip("-") in refusal.err
    assert user("source", "ls", "--json").lines == []
