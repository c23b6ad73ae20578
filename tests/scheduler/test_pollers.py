"""Recurring sources with `each_line`, and what each command learns of its last success."""

import threading

import pytest

from dingbus import InvalidInput, settings
from dingbus.model import limits
from dingbus.model.source import Source
from dingbus.scheduler.lines import Lines
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from dingbus.store import keys
from dingbus.store.sources import leases
from tests.harness import kill_tree, until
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

POLLER = {"to": "ops", "every": EPOCHAL, "each_line": True}


@pytest.fixture
def poll(bus, store, tmp_path):
    """Runs the source `feed`, which prints `output` and then runs `ending`. Gives its record."""

    def run(output, ending="", **options):
        (tmp_path / "output").write_bytes(output)
        command = f"cat {tmp_path}/output; {ending}"
        bus.add_source("feed", **{**POLLER, "command": command, **options})
        asked = leases.ask(store, "feed")
        tick_here(store)
        return next(each for each in reversed(history(bus, "feed")) if each.slot == asked)

    return run


def numbers(*span):
    return b"".join(b"%d\n" % number for number in range(*span))


def test_only_new_lines_make_messages(user, bus, tmp_path):
    def polled(text):
        (tmp_path / "list").write_text(text)
        return user("source", "run", "feed").out

    user(
        "source",
        "add",
        "feed",
        "--to",
        "ops",
        "--every",
        EPOCHAL,
        "--each-line",
        "--",
        "cat",
        "list",
    )
    assert "(3 lines, 2 new)" in polled("a\nb\na\n")
    assert "(3 lines, 1 new)" in polled("c\nb\na")
    assert bodies(bus, "ops") == [b"a", b"b", b"c"]
    for message in bus.ls("ops"):
        bus.archive(message.id)
    bus.purge("ops", older_than=0)
    assert "no message" in polled("a\nc\n")
    assert "no message" in polled("")
    assert bus.ls("ops", all=True) == []
    records = user("source", "history", "feed", "--json").lines
    assert [(each["outcome"], len(each["message_ids"])) for each in records] == [
        ("manual", 2), ("manual", 1), ("deduplicated", 0), ("empty", 0),
    ]  # fmt: skip
    assert "each line" in user("source", "ls").out
    assert (
        user("status", "--json", status=None).json["sources"][0]["last_success"]
        == records[-1]["slot"]
    )


def test_a_known_id_with_other_content_is_a_repeat(bus, poll):
    poll(b'{"event_id": 7, "subject": "Open", "body": "first"}\n')
    record = poll(b'{"event_id": 7, "subject": "Closed", "body": "second"}\n')
    assert [(each.event_id, each.subject, each.body) for each in bus.wait("ops")] == [
        ("7", "Open", b"first")
    ]
    assert record.outcome == "deduplicated"


def test_json_lines_with_one_body_and_no_id_are_told_apart(bus, poll):
    poll(b'{"subject": "a", "body": "same"}\n{"subject": "b", "body": "same"}\n')
    assert [each.subject for each in bus.ls("ops")] == ["a", "b"]


def test_a_line_is_the_same_however_its_file_was_saved(bus, poll):
    poll(b'\xef\xbb\xbfa\r\n\r\n \t\r\n{"event_id": "e", "body": "b"}\r\n\xef\xbb\xbf\r\n\xff\r\n')
    assert poll(b'\xef\xbb\xbf{"event_id": "e"}\n\xff\n\na').detail == "3 lines, 0 new"
    assert bodies(bus, "ops") == [b"a", b"b", b"\xff"]


def test_an_overlong_line_has_one_name_however_it_arrives():
    def name(*sizes):
        lines = Lines(Source(name="feed", host="here", command="x", **POLLER))
        assert [lines.feed(b"x" * size) for size in sizes] == [[], []]
        return lines.finish()[0].event_id

    assert name(limits.BODY_BYTES + 10, 90) == name(100, limits.BODY_BYTES)


def test_known_lines_write_nothing_and_the_record_stays_small(server, bus, poll):
    def writes():
        return server.client.info("persistence")["rdb_changes_since_last_save"]

    bus.add_recipient("ops", max_unread=20_000)
    assert len(poll(numbers(10_000)).message_ids) == 20
    before = writes()
    record = poll(numbers(10_001))
    assert writes() - before < 200
    assert (record.detail, len(record.message_ids)) == ("10,001 lines, 1 new", 1)


def test_output_past_the_limit_of_a_body_is_read_to_its_end(bus, poll):
    poll((b"x" * 2**20 + b"\n") * 26 + b"last\n")
    assert bodies(bus, "ops")[1:] == [b"last"]


@pytest.mark.parametrize(
    ("ending", "said"), [("exit 3", "exit 3"), ("exec sleep 600", "timed out")]
)
def test_a_failure_half_way_keeps_the_whole_lines_and_says_so(bus, poll, ending, said):
    record = poll(b"one\ntw", f"echo no token >&2; {ending}", timeout="2s")
    line, failure = bus.wait("ops")
    assert (line.body, failure.subject) == (b"one", f"feed (failed: {said})")
    assert failure.body.startswith(b"tw\n")
    assert failure.body.endswith(b"no token\n")
    assert (record.outcome, record.message_ids) == ("failed", [failure.id, line.id])
    assert status(bus, "feed").last_success is None
    poll(b"one\ntwo\n")
    assert bodies(bus, "ops") == [b"one", failure.body, b"two"]


def test_failures_replace_each_other_and_no_line(bus, poll):
    for code in (1, 2):
        poll(b"news\n", f"exit {code}", supersede="state")
    assert [each.subject for each in bus.ls("ops")] == ["feed", "feed (failed: exit 2)"]


def test_a_failure_is_not_delayed(bus, poll):
    poll(b"news\n", "exit 1", delay="1h")
    assert [each.state for each in bus.ls("ops", all=True)] == ["scheduled", "unread"]


def test_a_kill_half_way_loses_and_doubles_nothing(server, user, bus, store, tmp_path):
    command = 'echo "since $DINGBUS_LAST_SUCCESS"; printf "1\\n2"; test -e go || sleep 600; echo 2'
    bus.add_source("feed", **POLLER, since=owing(1), command=f"cd {tmp_path}; {command}")
    up = user.start("up", "--concurrency", 1)
    until(lambda: len(bus.ls("ops")) == 2)
    kill_tree(up.pid)
    (tmp_path / "go").touch()
    server.client.hset(keys.SOURCE_STATE + "feed", mapping={"lease_until": 1, "doubted": 1})
    server.client.zadd(keys.RECURRING + "here", {"feed": 1})
    tick_here(store)
    assert bodies(bus, "ops") == [b"since ", b"1", b"22"]
    assert outcomes(bus, "feed") == [("caught_up", 1)]


def test_a_full_inbox_blocks_it_and_does_not_use_up_its_time(bus, store):
    bus.add_recipient("ops", max_unread=1)
    # More than a pipe holds, so the command is still running while the source waits.
    command = "seq 3; printf '%400000s\\n4' ''"
    bus.add_source("feed", **POLLER, since=owing(1), command=command, timeout="2s")
    ticking = threading.Thread(target=tick_here, args=[store], daemon=True)
    ticking.start()
    first = until(lambda: bus.ls("ops"))[0]
    until(lambda: store.now() - first.created_at.timestamp() * 1000 > 2_500)
    assert (len(bus.ls("ops")), status(bus, "feed").last_success) == (1, None)
    bus.add_recipient("ops", max_unread=10)
    ticking.join()
    assert bodies(bus, "ops") == [b"1", b"2", b"3", b"4"]
    assert outcomes(bus, "feed") == [("caught_up", 1)]


def test_a_full_inbox_holds_up_no_other_and_its_lines_are_spooled_once(bus, store, poll):
    poll(numbers(3))
    bus.add_recipient("slow", max_unread=1)
    for count in (3, 3, 4):
        poll(numbers(count), to=["ops", "slow"])
    assert (len(bus.ls("ops")), backlog(settings.home())["spooled"]) == (4, 3)
    bus.add_recipient("slow", max_unread=10)
    Spool(settings.home()).drain(store)
    assert bodies(bus, "slow") == bodies(bus, "ops") == numbers(4).split()


def test_a_refused_line_is_kept_once(bus, poll):
    bus.add_recipient("ops", allow=["other"])
    assert [poll(b"a\nb\n").outcome for _ in range(2)] == ["refused"] * 2
    assert len(Spool(settings.home()).disk.refused_files()) == 2


@pytest.mark.parametrize("each_line", [False, True])
def test_each_run_is_told_the_last_slot_that_exited_0(bus, store, tmp_path, each_line):
    slots = [f"{day}T00:00:00Z" for day in EPOCHAL_SLOTS]
    command = (
        f'echo "${{DINGBUS_LAST_SUCCESS?}}" >> {tmp_path}/told; test $DINGBUS_SLOT != {slots[2]}'
    )
    declared = {**POLLER, "each_line": each_line, "command": command, "catch_up": "all"}
    bus.add_source("feed", **declared, since=owing(5))
    tick_here(store)
    bus.add_source("feed", **declared, subject="Declared anew")
    leases.ask(store, "feed")
    tick_here(store)
    told = (tmp_path / "told").read_text().splitlines()
    assert told == ["", *(slots[index] for index in (0, 1, 1, 3, 4))]


def test_a_last_success_ahead_of_a_clock_that_went_back_is_forgotten(server, bus, store, poll):
    poll(b"")
    server.client.hincrby(keys.SOURCE_STATE + "feed", "last_success", 3_600_000)
    assert leases.review(store) == ["feed"]
    assert status(bus, "feed").last_success is None


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"every": "1m", "each_line": True}, "each_line: needs a command"),
        ({"follow": True, "command": "x", "each_line": True}, "each_line: is for recurring"),
        ({"every": "1m", "restart": "on-failure"}, "restart: is for long-running"),
        ({"follow": True, "command": "x", "restart": "never"}, "'always' or 'on-failure'"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(bus, options, said):
    with pytest.raises(InvalidInput, match=said):
        bus.add_source("feed", to="ops", **options)
