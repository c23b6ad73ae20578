"""The options that a source gives each of its messages."""

from datetime import timedelta

import pytest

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
    assert user("apply", "--dry-run").out.count("changed: source") == 0


@pytest.mark.parametrize(
    ("flag", "value"), [("--expires", "soon"), ("--expires", "0s"), ("--supersede", "")]
)
def test_a_bad_value_is_refused_and_nothing_is_stored(user, bus, flag, value):
    refusal = user("source", "add", "s", "--to", "ops", "--every", "1h", flag, value, status=2)
    assert flag.strip("-") in refusal.err
    assert user("source", "ls", "--json").lines == []
