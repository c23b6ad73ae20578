"""What one tick makes of a source's slots, against a real Redis."""

import os
import tracemalloc

import pytest

from dingbus import Refused, settings
from dingbus.model import limits
from dingbus.scheduler.lease import HeldLease
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from dingbus.store.sources import declarations, leases
from tests.harness import is_running, until
from tests.scheduler.helpers import (
    EPOCHAL,
    EPOCHAL_SLOTS,
    bodies,
    history,
    outcomes,
    owing,
    status,
    tick_here,
)

ONE_SLOT = {"to": "ops", "every": EPOCHAL, "since": owing(1), "catch_up": "all"}
FIVE_SLOTS = {"to": "ops", "every": EPOCHAL, "since": owing(5)}


def days(bus, recipient="ops"):
    return [message.event_id[:10] for message in bus.ls(recipient)]


def test_the_output_is_the_body_and_the_slot_is_the_event_id(bus, store):
    bus.add_source("check", **ONE_SLOT, command='printf "\\377 $DINGBUS_SLOT"', subject="Check")
    tick_here(store)
    [message] = bus.wait("ops")
    assert (message.source, message.event_id) == ("check", f"{EPOCHAL_SLOTS[-1]}T00:00:00Z")
    assert (message.subject, message.body) == ("Check", b"\xff " + message.event_id.encode())
    assert history(bus, "check")[0].message_ids == [message.id]


def test_with_no_command_the_event_is_a_reminder(bus, store):
    bus.add_source("stand-up", **ONE_SLOT)
    tick_here(store)
    assert [(each.subject, each.body) for each in bus.wait("ops")] == [("stand-up", b"")]


@pytest.mark.parametrize(
    ("command", "ending", "said"),
    [
        ("printf half; seq 9000 >&2; echo broken >&2; exit 3", "exit 3", b"9000\nbroken\n"),
        (["no-such-program"], "exit 127", b"no-such-program: No such file or directory\n"),
        ("echo dying >&2; kill -9 $$", "killed by signal 9", b"dying\n"),
    ],
)
def test_a_failure_still_makes_the_event(bus, store, command, ending, said):
    bus.add_source("check", **ONE_SLOT, command=command, skip_empty=True)
    tick_here(store)
    [message] = bus.wait("ops")
    assert message.subject == f"check (failed: {ending})"
    assert ending.encode() in message.body
    assert message.body.endswith(said)
    assert len(message.body) < 3_000
    assert outcomes(bus, "check") == [("failed", 1)]


def test_a_time_out_ends_the_whole_group_and_makes_the_event(bus, store):
    bus.add_source("check", **ONE_SLOT, command="sleep 600 & echo $!; wait", timeout="2s")
    tick_here(store)
    [message] = bus.wait("ops")
    assert message.subject == "check (failed: timed out)"
    until(lambda: not is_running(int(message.body.split()[0])))


def test_output_past_the_limit_is_cut_without_being_held(bus, store):
    bus.add_source("flood", **ONE_SLOT, command="head -c 400000000 /dev/zero")
    tracemalloc.start()
    try:
        tick_here(store)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    [body] = bodies(bus, "ops")
    assert len(body) == limits.BODY_BYTES
    assert body.endswith(b"\0\n[dingbus: cut at the limit of 25 MiB]\n")
    assert peak < 5 * limits.BODY_BYTES


def test_skip_empty(bus, store):
    bus.add_source("quiet", **ONE_SLOT, command="echo", skip_empty=True)
    tick_here(store)
    assert (bus.ls("ops"), outcomes(bus, "quiet")) == ([], [("empty", 1)])


def test_latest_makes_one_event_that_counts_the_missed(bus, store):
    bus.add_source("s", **FIVE_SLOTS)
    tick_here(store)
    assert [each.subject for each in bus.ls("ops")] == ["s (5 slots missed)"]
    assert days(bus) == EPOCHAL_SLOTS[-1:]
    assert outcomes(bus, "s") == [("skipped", 4), ("caught_up", 1)]


def test_all_makes_the_newest_up_to_the_cap_oldest_first(bus, store):
    bus.add_source("s", **FIVE_SLOTS, catch_up="all", max_catch_up=3)
    tick_here(store)
    assert days(bus) == EPOCHAL_SLOTS[-3:]
    assert outcomes(bus, "s") == [("skipped", 2), *[("caught_up", 1)] * 3]


def test_none_makes_none_and_records_them(bus, store):
    bus.add_source("s", **FIVE_SLOTS, catch_up="none")
    assert status(bus, "s").state == "late"
    tick_here(store)
    assert (days(bus), outcomes(bus, "s")) == ([], [("skipped", 5)])
    assert status(bus, "s").state == "scheduled"


def test_a_new_source_starts_from_now(bus, store):
    bus.add_source("s", to="ops", every=EPOCHAL, catch_up="all")
    tick_here(store)
    assert (days(bus), history(bus, "s"), status(bus, "s").last_slot) == ([], [], None)


def test_declaring_again_neither_postpones_nor_fires_nor_resets(bus, store):
    bus.add_source("s", **ONE_SLOT)
    bus.add_source("s", to="ops", every=EPOCHAL, catch_up="all", subject="Changed")
    tick_here(store)
    assert [each.subject for each in bus.ls("ops")] == ["Changed"]
    before = status(bus, "s")
    bus.add_source("s", **FIVE_SLOTS, catch_up="all")
    tick_here(store)
    after = status(bus, "s")
    assert (after.last_slot, after.next_slot) == (before.last_slot, before.next_slot)
    assert outcomes(bus, "s") == [("caught_up", 1)]


def test_a_new_schedule_does_not_replay_the_past(bus, store):
    bus.add_source("s", **FIVE_SLOTS, catch_up="all")
    bus.add_source("s", **{**FIVE_SLOTS, "every": "3651d"}, catch_up="all")
    tick_here(store)
    [record] = history(bus, "s")
    assert (days(bus), record.count, record.detail) == ([], 5, "the schedule changed")


def test_the_slots_of_a_pause_are_recorded_as_skipped(bus, store):
    bus.add_source("s", **FIVE_SLOTS)
    declarations.set_paused(store, "s", True)
    bus.add_source("s", **FIVE_SLOTS)
    tick_here(store)
    assert (status(bus, "s").state, history(bus, "s")) == ("paused", [])
    declarations.set_paused(store, "s", False)
    tick_here(store)
    [record] = history(bus, "s")
    assert (days(bus), record.count, record.detail) == ([], 5, "paused")


def test_only_the_sources_host_runs_it(bus, store):
    bus.add_source("s", **ONE_SLOT, host="there")
    bus.add_source("s", **ONE_SLOT)
    tick_here(store)
    assert (days(bus), status(bus, "s").source.host) == ([], "there")
    bus.add_source("s", **ONE_SLOT, host="here")
    tick_here(store)
    assert days(bus) == EPOCHAL_SLOTS[-1:]


def test_a_timer_and_its_source_make_one_message_a_day(user, bus, store, tmp_path):
    def timer(day):
        flags = ("--source", "systemd:daily", "--event-id", day, "--json")
        return user("ops", *flags, "--", "echo", "timer", program="emit").json["outcome"]

    assert timer(EPOCHAL_SLOTS[-2]) == "created"
    runs = tmp_path / "runs"
    bus.add_source(
        "systemd:daily",
        **{**ONE_SLOT, "since": owing(2)},
        event_id="{date}",
        command=f"echo source | tee -a {runs}",
    )
    tick_here(store)
    assert timer(EPOCHAL_SLOTS[-1]) == "deduplicated"
    assert (bodies(bus, "ops"), runs.read_text()) == ([b"timer\n", b"source\n"], "source\n")
    assert outcomes(bus, "systemd:daily") == [("deduplicated", 1), ("caught_up", 1)]


def test_a_final_refusal_keeps_the_envelope_alerts_once_and_spares_the_others(bus, store):
    bus.add_recipient("gone")
    declaration = {**FIVE_SLOTS, "to": ["gone", "ops"], "catch_up": "all", "command": "echo news"}
    bus.add_source("s", **declaration)
    bus.add_recipient("gone", allow=["another"])
    tick_here(store)
    assert days(bus) == EPOCHAL_SLOTS
    assert len(bus.ls("postmaster")) == 1
    assert backlog(settings.home())["refused"] == 5
    assert outcomes(bus, "s") == [("refused", 1)] * 5


def test_one_full_inbox_holds_no_other_back_and_gets_its_event_later(bus, store):
    bus.add_recipient("full", max_unread=1)
    blocker = bus.emit("full", source="other", event_id="1")
    bus.add_source("s", **{**ONE_SLOT, "to": ["full", "ops"]})
    tick_here(store)
    assert days(bus) == EPOCHAL_SLOTS[-1:]
    bus.archive(blocker.message_id)
    Spool(settings.home()).drain(store)
    assert days(bus, "full") == EPOCHAL_SLOTS[-1:]


def test_a_begun_slot_is_recorded_when_the_source_becomes_long_running(bus, store):
    bus.add_source("s", **ONE_SLOT)
    [lease] = leases.take(store, "here", "recurring", room=1)
    slot = lease.state.next_slot
    HeldLease(store, lease).advance({"begun": slot, "last_slot": slot})
    bus.add_source("s", to="ops", follow=True, command="true")
    assert [(each.slot, each.outcome) for each in history(bus, "s")] == [(slot, "skipped")]


def test_a_command_inherits_no_url(bus, store, monkeypatch):
    monkeypatch.setitem(os.environ, "DINGBUS_URL", store.url)
    bus.add_source("s", **ONE_SLOT, command="echo ${DINGBUS_URL-unset}")
    tick_here(store)
    assert bodies(bus, "ops") == [b"unset\n"]


def test_add_source_refuses_an_unknown_recipient(any_bus):
    any_bus.add_recipient("janitor")
    with pytest.raises(Refused, match="Did you mean janitor"):
        any_bus.add_source("s", to="janitro", every="1h")
    any_bus.add_source("s", to="Janitor", cron="@daily", tz="europe/berlin")
    assert status(any_bus, "s").source.timing == "@daily Europe/Berlin"
