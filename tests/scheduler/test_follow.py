"""Long-running sources."""

import os

import pytest

from dingbus import settings
from dingbus.model import limits
from dingbus.model.source import Source
from dingbus.scheduler.events import Event, Output
from dingbus.scheduler.follower import follow
from dingbus.scheduler.lease import HeldLease
from dingbus.scheduler.lines import Lines
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from dingbus.store import keys
from dingbus.store.recipients import recipients
from dingbus.store.sources import declarations, leases
from tests.harness import is_running, json_lines, kill_tree, until
from tests.scheduler.helpers import bodies, outcomes, status

# The grandchild ignores SIGTERM.
STUBBORN = "(trap '' TERM; exec sleep 600) & echo $! >> pids; echo started; wait"


def events_of(*chunks):
    lines = Lines(Source(name="feed", to="ops", host="here", follow=True, command="x"), "RUN")
    found = [event for chunk in chunks for event in lines.feed(chunk)] + lines.finish()
    return [(each.event_id, each.subject, each.body, each.supersede) for each in found]


def test_lines_are_numbered_however_they_arrive():
    assert events_of(b"o", b"ne\r\n\n\xff\nla", b"st") == [
        ("RUN:1", "feed", b"one", None),
        ("RUN:3", "feed", b"\xff", None),
        ("RUN:4", "feed", b"last", None),
    ]


@pytest.mark.parametrize(
    ("line", "event"),
    [
        (b'{"event_id": 7, "subject": "s", "supersede": "k", "body": "b"}', ("7", "s", b"b", "k")),
        (b'{"body": {"a": 1}}', ("RUN:1", "feed", b'{"a":1}', None)),
        (b'{"event_id": "e", "body": "b", "recipient": "x"}', ("e", "feed", ..., None)),
        (b'{"event_id": "", "supersede": [], "subject": null}', ("RUN:1", "feed", ..., None)),
        (b'{"event_id": "e"', ("RUN:1", "feed", ..., None)),
        (b'{"a":' * 500 + b"1" + b"}" * 500, ("RUN:1", "feed", ..., None)),
    ],
    ids=range(6),
)
def test_a_json_line_may_carry_its_own_fields_and_none_is_lost(line, event):
    assert events_of(line) == [tuple(line if part is ... else part for part in event)]


def test_an_overlong_line_is_cut_and_the_next_is_whole():
    long, short = events_of(*[b"x" * 2**20] * 30, b"\nnext")
    assert (len(long[2]), long[2][-8:], short[2]) == (limits.BODY_BYTES, b"25 MiB]\n", b"next")


def test_one_copy_runs_and_its_group_follows_the_recipient(user, bus, store, tmp_path):
    def starts_again(count):
        until(lambda: len(bus.ls("ops", all=True)) >= count)
        *earlier, latest = json_lines(tmp_path / "pids")
        assert len(earlier) == count - 1
        until(lambda: not any(map(is_running, earlier)))
        return latest

    def stops(pid, state):
        until(lambda: not is_running(pid) and status(bus, "feed").state == state)

    workers = [user.start_worker() for _ in range(2)]
    user("source", "add", "feed", "--to", "ops", "--follow", "--", "sh", "-c", STUBBORN)
    pid = starts_again(1)
    assert user("source", "ls", "--json").json["state"] == "running"

    recipients.set_status(store, "ops", "paused")
    stops(pid, "stopped")
    recipients.set_status(store, "ops", "active")
    pid = starts_again(2)

    recipients.retire(store, "ops")
    stops(pid, "stopped")
    recipients.restore(store, "ops")
    pid = starts_again(3)

    declarations.set_paused(store, "feed", True)
    stops(pid, "paused")
    declarations.set_paused(store, "feed", False)
    pid = starts_again(4)

    for worker in workers:
        worker.terminate()
    assert [worker.wait() for worker in workers] == [0, 0]
    stops(pid, "late")
    assert set(outcomes(bus, "feed")) == {("stopped", 1)}


def test_a_killed_worker_takes_its_copy_along_and_a_new_declaration_restarts_it(
    user, bus, tmp_path
):
    declaration = {"to": "ops", "follow": True, "command": "echo $$ $PPID; exec sleep 600"}
    bus.add_source("feed", **declaration)
    user.start_worker()
    first, parent = map(int, until(lambda: bodies(bus, "ops"))[0].split())
    os.kill(parent, 9)
    second = int(until(lambda: bodies(bus, "ops")[1:])[0].split()[0])
    assert not is_running(first)
    bus.add_source("feed", **declaration, subject="New")
    assert until(lambda: bus.ls("ops")[2:])[0].subject == "New"
    assert not is_running(second)


def test_a_crash_loop_parks_it_with_one_alert(user, bus, store, tmp_path):
    bus.add_recipient("boss")
    bus.add_recipient("ops", supervisor="boss")
    command = "test -e fixed || { echo no token >&2; exit 7; }; echo fine; exec sleep 600"
    bus.add_source("my feed", to="ops", follow=True, command=command)
    user.start_worker()
    until(lambda: status(bus, "my feed").state == "parked")
    assert "exit 7: no token" in user("source", "ls").err
    assert outcomes(bus, "my feed") == [("failed", 1)] * 5
    assert (recipients.get(store, "ops").status, bus.ls("ops")) == ("active", [])

    bus.add_source("my feed", to="ops", follow=True, command=command)
    assert status(bus, "my feed").state == "parked"
    (tmp_path / "fixed").touch()
    user("source", "resume", "my feed")
    assert until(lambda: bodies(bus, "ops")) == [b"fine"]
    [alert] = bodies(bus, "boss")
    assert b"no token" in alert
    assert b"dingbus source resume 'my feed'" in alert


def test_with_restart_on_failure_exit_0_finishes_it_until_it_is_resumed(user, bus, store):
    def finishes(runs):
        until(lambda: len(outcomes(bus, "job")) == runs and status(bus, "job").state == "finished")

    script = 'echo "[$DINGBUS_LAST_SUCCESS]"; test -e tried || { touch tried; exit 1; }'
    declaration = ["job", "--to", "ops", "--follow", "--restart", "on-failure"]
    user("source", "add", *declaration, "--", "sh", "-c", script)
    worker = user.start_worker()
    finishes(2)
    assert outcomes(bus, "job") == [("failed", 1), ("finished", 1)]
    again = user("source", "add", *declaration, "--json", "--", "sh", "-c", script).json
    assert (again["outcome"], again["state"]) == ("unchanged", "finished")
    user("source", "resume", "job")
    finishes(3)
    assert bodies(bus, "ops") == [b"[]", b"[]", f"[{again['last_success']}]".encode()]
    user("source", "add", *declaration, "--", "true")
    finishes(4)

    worker.terminate()
    worker.wait()
    assert [each for each in bus.status().findings if "job" in each.message] == []


def test_exit_0_in_answer_to_sigterm_does_not_finish_it(user, bus):
    command = "trap 'exit 0' TERM; echo started; sleep 600 & wait"
    bus.add_source("job", to="ops", follow=True, restart="on-failure", command=command)
    worker = user.start_worker()
    until(lambda: bus.ls("ops"))
    worker.terminate()
    worker.wait()
    assert (outcomes(bus, "job"), status(bus, "job").state) == ([("stopped", 1)], "late")


def test_a_worker_killed_as_it_finishes_does_not_bring_it_back(server, bus, store):
    bus.add_source("job", to="ops", follow=True, restart="on-failure", command="true")
    [lease] = leases.take(store, "here", "followed", room=1)
    follow(HeldLease(store, lease))
    server.client.hset(keys.SOURCE_STATE + "job", mapping={"lease_until": 1, "doubted": 1})
    server.client.zadd(keys.FOLLOWED + "here", {"job": 1})
    assert leases.take(store, "here", "followed", room=1) == []
    assert status(bus, "job").state == "finished"


def test_lines_outlast_an_outage_and_a_kill_and_keep_their_order(server, user, bus, tmp_path):
    def spooled():
        return backlog(user.home)["spooled"]

    os.mkfifo(tmp_path / "feed")
    bus.add_source("feed", to="ops", follow=True, command="cat feed")
    worker = user.start_worker()
    with (tmp_path / "feed").open("wb", buffering=0) as feed:
        feed.write(b"0\n")
        until(lambda: bus.ls("ops"))
        server.kill()
        feed.write(b"".join(b"%d\n" % number for number in range(1, 299)))
        until(lambda: spooled() == 298)
        server.start()
        feed.write(b"299\n")
        until(lambda: len(bus.ls("ops")) >= 300 and not spooled())

        server.kill()
        feed.write(b"300\n")
        until(spooled)
        kill_tree(worker.pid)
    server.start()
    user.start_worker()
    until(lambda: len(bus.ls("ops")) >= 301)
    assert bodies(bus, "ops") == [b"%d" % number for number in range(301)]


@pytest.fixture
def holding(bus, store):
    """Declares a source with these recipients, and takes its lease."""

    def take(*to):
        bus.add_source("feed", to=to, follow=True, command="true")
        [lease] = leases.take(store, "here", "followed", room=1)
        return HeldLease(store, lease)

    return take


def test_a_line_does_not_overtake_those_in_the_spool(bus, store, holding):
    bus.add_recipient("slow", max_unread=1)
    output = Output(holding("ops", "slow"))
    for text in "abc":
        output.emit([Event(text, "", text.encode())])
    bus.add_recipient("slow", max_unread=10)
    output.emit([Event("d", "", b"d")])
    Spool(settings.home()).drain(store)
    assert bodies(bus, "slow") == bodies(bus, "ops") == [b"a", b"b", b"c", b"d"]


def test_lines_that_wait_for_room_are_spooled_when_the_source_is_stopped(bus, holding):
    bus.add_recipient("ops", max_unread=1)
    held = holding("ops")
    held.cancelled.set()
    Output(held).emit([Event(text, "", b"") for text in "abc"])
    assert (len(bus.ls("ops")), backlog(settings.home())["spooled"]) == (1, 2)
