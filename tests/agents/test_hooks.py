"""The commands that `connect` writes, run as an agent runs them: by sh, with no environment."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from dingbus import Bus
from dingbus.agents import bus_address, folders
from dingbus.agents.links import Link
from dingbus.model import sentence
from dingbus.store import keys
from dingbus.store.agents.sessions import Session
from dingbus.store.recipients import recipients
from tests.agents.helpers import RELEASED_DING, emit, facts, is_listening, state
from tests.deploy.shipped import ShippedRedis
from tests.harness import User, is_running, until
from tests.staging import beat

BARE = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}


class Hooks:
    def __init__(self, user, program="claude"):
        user("connect", program, "--as", "ada")
        self.folder, self.file = user.folder, Link(program, "ada", user.folder).file

    def start(self, event, *, waits=False, wrap="{}", **fields):
        [group] = json.loads(self.file.read_text())["hooks"][event]
        process = subprocess.Popen(
            ["/bin/sh", "-c", wrap.format(group["hooks"][waits]["command"])],
            cwd=self.folder,
            env={**BARE, "HOME": os.environ["HOME"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        own = {"hook_event_name": event, "session_id": "s", "cwd": str(self.folder)}
        process.stdin.write(json.dumps({**own, "prompt_id": "t", **fields}))
        process.stdin.close()
        return process

    def __call__(self, event, **fields):
        process = self.start(event, **fields)
        out = process.stdout.read()
        assert process.wait() == 0
        assert "Traceback" not in process.stderr.read()
        return out and json.loads(out)

    def context(self, **fields):
        return self("UserPromptSubmit", **fields)["hookSpecificOutput"]["additionalContext"]


def prompt(session, turn, **kinds):
    options = {"is_ding": False, "is_one_shot": False, "room": 9000, "overhead": 0, **kinds}
    return [each.id for each in session.prompt(turn, **options)[0]]


@pytest.fixture
def session(bus):
    bus.add_recipient("ada", claude=True)
    return Session(bus._store, "ada", "s")


def rung(session, token, step="takes_over"):
    def look():
        return session.listen(token, step).unread

    return until(look)


def test_hooks_need_only_the_clients_rights_and_no_password_in_the_settings(tmp_path):
    with ShippedRedis() as server:
        urls = {
            "DINGBUS_URL": server.url_of("admin"),
            "DINGBUS_CLIENT_URL": server.url_of("client"),
        }
        with User(tmp_path, **urls) as user:
            (tmp_path / "redis.py").write_text("raise SystemExit(2)")
            hooks = Hooks(user)
            assert "://" not in hooks.file.read_text()
            saved = user.home / "agents" / "ada.url"
            assert (saved.read_text(), saved.stat().st_mode & 0o77) == (server.url_of("client"), 0)
            sent = user("send", "ada", "--as", "postmaster", "--body", "hello", "--json").json
            waiter = hooks.start("SessionStart", waits=True)
            assert waiter.wait() == 2
            ding = waiter.stderr.read().strip()
            assert ding == sentence.announcing(1, "ada")
            assert "| hello" in hooks.context(prompt=ding)
            hooks("Stop")
            assert user("trace", sent["message_id"], "--json").json["state"] == "read"


def test_a_wake_policy_needs_only_the_clients_rights():
    with ShippedRedis() as server, Bus(server.url_of("admin")) as admin:
        admin.add_recipient("ada", claude=True, debounce="1h", max_wakes="1/1h")
        with Bus(server.url_of("client")) as client:
            session, trifle = Session(client._store, "ada", "s"), emit(client, "ada", 1)
            assert not session.listen("waiter", "opens").unread
            assert client.trace(trifle).waits_for == "debounce"
            emit(client, "ada", 2, priority="high")
            assert session.listen("waiter", "goes_on").unread == 2


def test_a_turn_gets_no_more_than_a_hook_may_add_and_hears_of_the_rest(user, bus):
    hooks = Hooks(user)
    huge = emit(bus, "ada", "huge", body="\U0001f600" * 50_000)
    for number in range(100):
        emit(bus, "ada", number, body="\n" * 100)
    first = hooks.context()
    assert f"cut short, see `dingbus read --review {huge}`" in first
    assert "100 more did not fit" in first
    assert "read --review ID, and only when it is dealt with" in first
    assert max(len(first.encode()), len(hooks.context().encode())) <= 10_000


@pytest.mark.parametrize("ding", [sentence.announcing(1, "ada"), RELEASED_DING])
def test_only_a_bare_ding_with_nothing_behind_it_is_turned_away(ding, user):
    hooks = Hooks(user)
    assert hooks("UserPromptSubmit", prompt=ding)["decision"] == "block"
    assert hooks("UserPromptSubmit", prompt=f"What does this mean? {ding}") == ""


def test_a_session_in_a_subfolder_is_not_woken(user, bus):
    hooks, mail = Hooks(user), emit(bus, "ada", 1)
    assert hooks.start("SessionStart", waits=True, cwd=str(user.folder / "sub")).wait() == 0
    assert facts(bus, mail) == ["stored"]
    hooks.file.write_text("// An edit that is not JSON.\n" + hooks.file.read_text())
    assert not folders.belongs_to("ada", user.folder / "sub", lambda: None)


def test_codex_hooks_serve_only_their_own_folder(user, bus):
    hooks = Hooks(user, "codex")
    beat(bus, "worker", "here")
    emit(bus, "ada", 1)
    assert hooks("UserPromptSubmit", cwd="/") == ""
    assert not is_listening(bus, "ada")
    assert "text-1." in hooks.context()
    assert is_listening(bus, "ada")


def test_no_hook_fails_or_hangs_when_redis_does(user, server):
    hooks = Hooks(user)
    server.process.send_signal(signal.SIGSTOP)
    frozen = hooks.start("UserPromptSubmit", prompt=sentence.announcing(1, "ada"))
    assert (frozen.wait(), frozen.stdout.read()) == (0, "")
    assert "does not answer" in frozen.stderr.read()
    server.kill()
    assert hooks("Stop") == ""
    assert user("hook", "--flag-of-a-later-version", stdin="not JSON").out == ""


def test_a_waiter_whose_agent_died_leaves_the_ding_for_the_next(user, bus, tmp_path):
    agent = Hooks(user).start(
        "SessionStart", waits=True, wrap="exec 3<&0; {} <&3 & echo $!; exec sleep 600"
    )
    waiter = int(agent.stdout.readline())
    until(lambda: is_listening(bus, "ada"))
    agent.kill()
    until(lambda: not is_running(waiter))
    sent = bus.emit("ada", source="ci", event_id="1")
    assert "Nobody is listening for ada, since" in sent.warnings[0]
    assert facts(bus, sent.message_id) == ["stored"]


def test_a_notice_is_read_only_if_it_was_shown_and_its_own_turn_finished(session, bus):
    notice = emit(bus, "ada", 1, no_wake=True)
    assert prompt(session, "hook dies") == [notice]
    session.report("finished", "hook dies")
    assert prompt(session, "interrupted") == [notice]
    session.report("shown", "interrupted")
    assert prompt(session, "API error") == [notice]
    session.report("shown", "API error")
    session.report("failed")
    assert state(bus, notice) == "unread"

    assert prompt(session, "good") == [notice]
    session.report("shown", "good")
    midway = emit(bus, "ada", 2)
    assert prompt(session, "good") == [midway]
    session.report("shown", "good")
    too_late = emit(bus, "ada", 3)
    session.report("finished", "good")
    assert [state(bus, each) for each in (notice, midway, too_late)] == ["read", "read", "unread"]


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"])
def test_an_agents_own_read_waits_for_its_turn_and_a_persons_does_not(variable, session, user, bus):
    prompt(session, "t")
    own, other = emit(bus, "ada", 1), emit(bus, "ada", 2)
    assert "when this turn ends" in user("read", own, env={variable: "s"}).err
    user("read", other, env={variable: "another"})
    assert (state(bus, own), state(bus, other)) == ("unread", "read")
    session.report("finished", "t")
    assert state(bus, own) == "read"


def test_so_does_its_read_in_python(session, bus, monkeypatch):
    prompt(session, "t")
    monkeypatch.setenv("CODEX_THREAD_ID", "s")
    read = bus.read(emit(bus, "ada", 1))
    assert read.state == "unread"
    session.report("finished", "t")
    assert state(bus, read.id) == "read"


def test_one_waiter_lives_and_a_lost_reply_loses_no_ding(session, bus):
    session.listen("old", "opens")
    session.listen("new", "takes_over")
    assert session.listen("old", "goes_on") is None
    first = emit(bus, "ada", 1)
    assert rung(session, "new", "goes_on") == rung(session, "new", "goes_on") == 1
    assert facts(bus, first) == ["stored", "delivered"]


def test_a_session_that_dies_just_after_taking_its_ding_soon_counts_as_away(session, bus):
    emit(bus, "ada", 1)
    rung(session, "w", "opens")
    prompt(session, "t", is_ding=True)
    record = json.loads(bus._store.client.hget(keys.AGENTS, "ada"))["sessions"]["s"]
    assert 0 < record["open_until"] - record["active_at"] <= 12_000


def test_of_two_open_sessions_the_last_used_is_woken_and_a_script_takes_nothing(session, bus):
    other = Session(bus._store, "ada", "other")
    session.listen("a", "opens")
    other.listen("b", "opens")
    opened = bus._store.now()
    until(lambda: bus._store.now() > opened)
    prompt(session, "t")
    emit(bus, "ada", 1)
    assert prompt(Session(bus._store, "ada", "script"), "t", is_one_shot=True) == []
    until(
        lambda: not session.listen("a", "goes_on").pause and not other.listen("b", "goes_on").pause
    )
    assert (other.listen("b", "goes_on").unread, rung(session, "a", "goes_on")) == (0, 1)


def test_no_wake_held_withdrawn_and_paused_mail_rings_nobody(session, bus):
    def is_quiet():
        look = session.listen("w", "takes_over")
        return not (look.unread or look.pause)

    emit(bus, "ada", 1, no_wake=True)
    bus.withdraw(emit(bus, "ada", 2))
    bus.add_recipient("ada", inbound="ask")
    held = emit(bus, "ada", 3)
    assert is_quiet()
    recipients.set_status(bus._store, "ada", "paused")
    bus.approve(held)
    assert is_quiet()
    recipients.set_status(bus._store, "ada", "active")
    assert rung(session, "w") == 2


def test_staging_holds_back_only_what_came_while_the_agent_was_closed(session, bus):
    bus.add_recipient("ada", on_resume="stage")
    emit(bus, "ada", 1)
    look = session.listen("w", "opens")
    assert (look.unread, look.pause) == (0, 0)
    until(lambda: bus._store.now() > look.at)
    emit(bus, "ada", 2)
    assert rung(session, "w", "goes_on") == 2


def test_the_sessions_of_the_program_it_used_before_do_not_count(bus):
    bus.add_recipient("ada", codex="auto")
    beat(bus, "worker", "here")
    in_codex = Session(bus._store, "ada", "thread", "codex")
    prompt(in_codex, "t")
    assert is_listening(bus, "ada")
    bus.add_recipient("ada", claude=True)
    emit(bus, "ada", 1)
    assert prompt(in_codex, "u") == []
    assert not is_listening(bus, "ada")


def test_the_record_of_sessions_does_not_grow(session, bus):
    for number in range(40):
        prompt(Session(bus._store, "ada", str(number)), "t")
    assert len(json.loads(bus._store.client.hget(keys.AGENTS, "ada"))["sessions"]) == 16


def test_a_running_turn_gets_no_reminder_and_a_failed_one_does(session, bus):
    bus.add_recipient("ada", remind_after="1ms")
    notice = emit(bus, "ada", 1)
    rung(session, "w", "opens")
    prompt(session, "t", is_ding=True)
    session.report("shown", "t")
    shown_at = bus._store.now()
    until(lambda: bus._store.now() > shown_at + 10)
    assert "reminded" not in facts(bus, notice)
    session.report("failed")
    until(lambda: "reminded" in facts(bus, notice))
    assert rung(session, "next") == 1


def test_hooks_with_an_unclear_database_stay_with_the_one_they_used(user, bus, server):
    hooks, file = Hooks(user), user.home / "agents/ada.url"
    file.write_text(f"unix://{server.socket}?db=&socket_timeout=9")
    emit(bus, "ada", 1)
    assert "text-1." in hooks.context()
    assert file.read_text() == f"unix://{server.socket}?socket_timeout=9&db=0"
    assert file.stat().st_mode & 0o777 == 0o600

    file.write_text("redis://me:hush@127.0.0.1:6379/db1")
    assert bus_address._mended_url_in(file) == "redis://me:hush@127.0.0.1:6379?db=0"


def test_a_copy_of_the_settings_in_a_subfolder_is_no_connection(user, bus):
    hooks, sub = Hooks(user), user.folder / "sub"
    shutil.copytree(user.folder / ".claude", sub / ".claude")
    emit(bus, "ada", 1)
    assert not hooks("UserPromptSubmit", cwd=str(sub))
    user("connect", "claude", "--as", "ada", "--dir", sub)
    assert "text-1." in hooks.context(cwd=str(sub))
