"""`ls` over all inboxes, `tail` and `replay`, as a user meets them."""

import io
import signal
import subprocess

import pytest

from dingbus import TryAgain
from dingbus.cli.render import progress
from dingbus.operations import finding
from dingbus.store import keys
from tests.harness import RedisServer, User, json_lines, until
from tests.staging import ding, fill


def test_what_failed_is_found_and_done_again(user, bus):
    bus.add_recipient("ann", exec="true", max_attempts=1)
    bus.add_recipient("bob")
    failed, _ = fill(bus, "ann", 2, subject="Invoice 7")
    other = fill(bus, "bob", 1, body="an invoice")
    ding(bus, "ann", error="no")
    assert "to ann" in user("ls", "--failed", "--since", "1h").out
    own = user("ls", "--grep", "INVOICE", "--json", env={"DINGBUS_AS": "bob"}).lines
    assert [each["id"] for each in own] == other
    replay = ["replay", "ann", "--failed", "--key", "fix"]
    assert user(*replay, "--dry-run").out == "would replay 1 message to ann\n"
    made = user(*replay, "--json").json
    assert (made["outcome"], made["replay_of"]) == ("created", failed)
    assert user(*replay).out == "replayed 0 messages to ann; 1 replayed before\n"
    assert f"replayed as message {made['message_id']}" in user("trace", failed).out
    bus.add_recipient("bob", allow=["other"])
    assert "does not accept messages from s" in user(*replay, "--to", "bob", status=3).err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_replay_that_is_interrupted_goes_on_with_the_same_key(user, bus, ending):
    bus.add_recipient("ann")
    old = fill(bus, "ann", 1_000)
    # Nobody reads its output, so it cannot finish.
    running = user.start("replay", "ann", "--key", "k", "--json", stdout=subprocess.PIPE)
    with running.stdout:
        assert running.stdout.read(1)
        running.send_signal(ending)
        running.stdout.read()
        assert running.wait() in (130, -signal.SIGKILL)
    assert "replayed before" in user("replay", "ann", "--key", "k").out
    assert [each.event_id for each in bus.ls("ann")[1_000:]] == [f"replay:k:{id_}" for id_ in old]


def test_tail_prints_at_once_and_outlasts_a_restart_of_redis(tmp_path):
    with RedisServer(appendonly="yes") as server, User(tmp_path, DINGBUS_URL=server.url) as user:
        emit = ["emit", "postmaster", "--source", "s", "--subject", "a\x1b[31m", "--event-id"]
        user(*emit, "before")
        for_programs = user.start("tail", "--since", "1h", "--json")
        for_people = user.start("tail", "postmaster", "--since", "1h")
        until(lambda: json_lines(for_programs.log) and for_people.log.read_text())
        server.kill()
        server.start()
        user(*emit, "after")
        until(lambda: len(json_lines(for_programs.log)) > 1)
        assert [each["event_id"] for each in json_lines(for_programs.log)] == ["before", "after"]
        assert "event from s to postmaster: a\\x1b[31m\n" in for_people.log.read_text()
        for_people.send_signal(signal.SIGINT)
        assert for_people.wait() == 130


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_shows_progress(bus, monkeypatch, is_terminal):
    made, errors = fill(bus, "postmaster", 450), io.StringIO()
    errors.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", errors)
    monkeypatch.setattr(progress, "_SECONDS_UNSEEN", 0)
    monkeypatch.setenv("TERM", "xterm")
    found = progress.each(bus._store, finding.ls.pages(None, {}), "Finding")
    assert [each.id for each in found] == made
    assert ("Finding: 450 so far" in errors.getvalue()) == is_terminal


def test_a_broken_inbox_is_named_and_hides_no_other(user, bus, server):
    for name in ("ann", "bob"):
        bus.add_recipient(name)
    [sound] = fill(bus, "bob", 1)
    server.client.mset({keys.FOLDER + "read:ann": "no set", keys.SOURCES_OF + "ann": "no hash"})
    listed, error = user("ls", "--json", status=75).lines
    assert (listed["id"], error["error"], error["recipient"]) == (sound, "recipient_broken", "ann")
    with pytest.warns(RuntimeWarning, match="inbox of ann"):
        assert [each.id for each in bus.ls(event_id="0")] == [sound]
    with pytest.raises(TryAgain, match="inbox of ann"):
        next(bus.tail("ann"))

    told = []
    following = finding.tail(bus._store, None, {"since": "1h", "source": "s"}, told.append)
    assert next(following).id == sound
    _, later = fill(bus, "bob", 2)
    assert (next(following).id, len(told)) == (later, 1)
