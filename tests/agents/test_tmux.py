"""The tmux transport against a real tmux."""

import itertools
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dingbus.model import sentence
from tests.agents.helpers import RELEASED_DING, emit, facts, state
from tests.harness import until

ONE = sentence.announcing(1, "ada")


class Pane:
    def __init__(self, tmux, log):
        self.tmux, self.log = tmux, log
        self.command = [sys.executable, str(Path(__file__).with_name("terminal_program.py")), log]
        log.touch()

    def open(self):
        self.tmux.open("ada", *self.command)
        self.tmux.await_text("ada", "agent>")

    def entered(self, at_least=0):
        until(lambda: self.log.read_text().count("\n") >= at_least)
        return self.log.read_text().splitlines()


@pytest.fixture
def pane(tmux, user, bus, tmp_path):
    bus.add_recipient("ada", tmux="ada:0.0")
    user.start_worker()
    return Pane(tmux, tmp_path / "entered")


def await_deferral(bus, message_id, reason):
    until(lambda: any(reason in fact.detail for fact in bus.trace(message_id).history), pause=0.1)


def test_a_burst_is_one_sentence_with_no_text_of_the_events(pane, bus):
    pane.open()
    envelope = {"recipient": "ada", "source": "$(ci)", "subject": "`x`", "body": "; rm -rf ~\r"}
    receipts = bus.emit_many({**envelope, "event_id": str(number)} for number in range(20))
    assert pane.entered(1) == [sentence.announcing(20, "ada")]
    for receipt in receipts:
        bus.read(receipt.message_id)
    emit(bus, "ada", 1)
    assert pane.entered(2)[1:] == [ONE]
    assert shlex.split(ONE) == ONE.split()
    assert not set(ONE) & set("$`;&|<>()[]{}*?!#~\\")


def test_a_shell_gets_nothing_and_the_agent_that_it_starts_gets_the_ding(pane, bus, tmux):
    tmux.open("ada", "sh", "-i")
    sent = bus.send("ada", sender="postmaster", key="k")
    await_deferral(bus, sent.message_id, "at a shell")
    again = bus.send("ada", sender="postmaster", key="k", wait=0)
    assert again.delivery == "queued"
    assert "since 20" in again.warnings[0]
    assert "DING" not in tmux.screen("ada")
    # Through a script, which tmux takes for the pane's program.
    script = shlex.join(map(str, pane.command)) + "; exit"
    tmux.keys("ada", shlex.join(["sh", "-c", script]), "Enter")
    assert pane.entered(1) == [ONE]


def test_half_typed_text_is_left_alone_and_mail_read_meanwhile_is_no_wake(pane, bus, tmux):
    pane.open()
    tmux.keys("ada", "-l", "half a thought")
    early = emit(bus, "ada", 1)
    await_deferral(bus, early, "half-typed")
    bus.read(early)
    tmux.keys("ada", "Enter")
    emit(bus, "ada", 2)
    assert pane.entered(2) == ["half a thought", ONE]
    assert "delivered" not in facts(bus, early)


def test_it_waits_while_somebody_types(pane, bus, tmux):
    pane.open()
    keyboard, terminal = pty.openpty()
    env = {**tmux.env, "TERM": "xterm"}
    with subprocess.Popen(["tmux", "attach", "-t", "ada"], stdin=terminal, env=env) as client:
        try:
            until(lambda: tmux("list-clients"))
            waiting = emit(bus, "ada", 1)

            def is_put_off():
                os.write(keyboard, b"\x7f")
                return any("is typing" in fact.detail for fact in bus.trace(waiting).history)

            until(is_put_off, pause=0.1)
            assert pane.entered(1) == [ONE]
        finally:
            client.kill()


def test_copy_mode_is_not_now(pane, bus, tmux):
    pane.open()
    tmux("copy-mode", "-t", "ada")
    waiting = emit(bus, "ada", 1)
    await_deferral(bus, waiting, "copy mode")
    tmux.keys("ada", "-X", "cancel")
    assert pane.entered(1) == [ONE]
    assert bus.trace(waiting).message.attempts == 1


def test_a_question_is_never_answered(pane, bus, tmux):
    pane.open()
    tmux.keys("ada", "ask", "Enter")
    tmux.await_text("ada", "[Y/n]")
    await_deferral(bus, emit(bus, "ada", 1), "shows a question")
    assert pane.entered() == []
    tmux.keys("ada", "n", "Enter")
    assert pane.entered(2) == ["answered:n", ONE]


def test_a_question_that_appears_after_the_paste_gets_no_enter(pane, bus, tmux):
    asks_on_a_key = (
        "import os, sys, tty; tty.setcbreak(0); print('> ', end='', flush=True); os.read(0, 1)\n"
        "print('Allow? [Y/n] ', end='', flush=True); print(repr(sys.stdin.readline())); input()"
    )
    tmux.open("ada", sys.executable, "-c", asks_on_a_key)
    tmux.await_text("ada", ">")
    await_deferral(bus, emit(bus, "ada", 1), "shows a question")
    tmux.keys("ada", "n", "Enter")
    tmux.await_text("ada", "archive IDn")


@pytest.mark.parametrize("ding", [ONE, RELEASED_DING])
def test_a_sentence_that_was_pasted_and_not_entered_is_not_pasted_again(ding, pane, bus, tmux):
    pane.open()
    tmux.keys("ada", "-l", ding)
    tmux.await_text("ada", ding)
    emit(bus, "ada", 1)
    assert pane.entered(1) == [ding]


@pytest.mark.parametrize("echo_of_enter", ["", "\n  "])
def test_a_dropped_enter_is_unconfirmed_and_is_not_repeated(echo_of_enter, pane, bus, tmux):
    drops_enter = (
        "import os, sys, tty; tty.setcbreak(0); os.write(1, b'> ')\n"
        "with open(sys.argv[1], 'wb', 0) as log:\n"
        "  while log.write(keys := os.read(0, 999)):\n"
        f"    os.write(1, keys.replace(b'\\n', {echo_of_enter.encode()}))"
    )
    tmux.open("ada", sys.executable, "-c", drops_enter, pane.log)
    tmux.await_text("ada", ">")
    bus.add_recipient("ada", max_attempts=2)
    dropped = emit(bus, "ada", 1)
    [alert] = until(lambda: bus.ls("postmaster"))
    assert "unconfirmed: the sentence is still in the pane" in bus.read(alert.id).text
    assert "delivered" not in facts(bus, dropped)
    assert pane.log.read_text() == ONE + "\n"


def test_an_agent_that_obeys_the_ding_and_is_killed_is_woken_again(pane, user, bus, tmux):
    pane.open()
    bus.add_recipient("ada", remind_after="1s")
    mail = emit(bus, "ada", 1)
    ding = pane.entered(1)[0]
    listing, look, finish = re.findall(r"dingbus ((?:ls|read|archive) [^,]+)", ding)
    assert mail in user(*listing.split()).out
    assert "text-1." in user(*look.replace("ID", mail).split()).out
    tmux("respawn-pane", "-k", "-t", "ada:")
    assert pane.entered(len(pane.entered()) + 1)[-1] == ONE
    user(*finish.replace("ID", mail).split())
    assert state(bus, mail) == "archived"


@pytest.mark.parametrize("target", ["ada", "ada:0", "ada:0.0", "@1", "%1"])
def test_the_keys_stay_with_the_pane_after_a_split_and_when_it_closes(target, pane, bus, tmux):
    pane.open()
    bus.add_recipient("ada", tmux=target, max_attempts=1)
    first = emit(bus, "ada", 1)
    until(lambda: "delivered" in facts(bus, first), pause=0.1)
    bus.read(first)
    tmux("split-window", "-b", "-t", "ada:0", "cat")
    second = emit(bus, "ada", 2)
    until(lambda: "delivered" in facts(bus, second), pause=0.1)
    assert pane.entered() == [ONE, ONE]

    tmux("kill-pane", "-t", "%1")
    emit(bus, "ada", 3)
    [alert] = until(lambda: bus.ls("postmaster"))
    assert "%1" in bus.read(alert.id).text
    assert "DING" not in tmux.screen("ada")


def test_the_pane_is_remembered_from_its_declaration_until_its_window_is_made_again(
    pane, user, bus, tmux
):
    pane.open()
    assert user("recipient", "add", "ada", "--tmux", "ada:0").err == ""
    tmux("split-window", "-t", "ada:0", "cat")
    first = emit(bus, "ada", 1)
    until(lambda: "delivered" in facts(bus, first), pause=0.1)
    bus.read(first)
    tmux("new-window", "-k", "-t", "ada:0", *pane.command)
    emit(bus, "ada", 2)
    assert pane.entered(2) == [ONE, ONE]


def test_apply_remembers_the_pane_and_a_later_change_keeps_it(pane, user, bus, tmux):
    pane.open()
    file = user.folder / "dingbus.toml"
    file.write_text('[recipients.ada]\ntmux = "ada:0"\n')
    user("apply")
    tmux("split-window", "-t", "ada:0", "cat")
    file.write_text(file.read_text() + "max_attempts = 2")
    assert user("apply").err == ""
    emit(bus, "ada", 1)
    assert pane.entered(1) == [ONE]


def test_among_several_unknown_panes_none_is_guessed(pane, user, bus, tmux):
    pane.open()
    tmux("new-window", "-t", "ada:", "cat")
    assert "ada has several panes (%1 runs" in user("recipient", "add", "ada", "--tmux", "ada").err
    await_deferral(bus, emit(bus, "ada", 1), "ada has several panes")
    assert "DING" not in tmux.screen("ada")
    user("recipient", "add", "ada", "--tmux", "%1")
    assert pane.entered(1) == [ONE]


def test_a_pane_with_a_longer_name_is_not_taken_for_a_missing_one(pane, bus, tmux):
    tmux.open("ada-prod", *pane.command)
    bus.add_recipient("ada", tmux="ada", max_attempts=1)
    emit(bus, "ada", 1)
    [alert] = until(lambda: bus.ls("postmaster"))
    assert "can't find session" in bus.read(alert.id).text
    assert "DING" not in tmux.screen("ada-prod")


def test_ignored_mail_gets_three_spaced_reminders_and_then_one_alert(pane, bus):
    pane.open()
    bus.add_recipient("bob")
    bus.add_recipient("ada", remind_after="100ms")
    ignored = bus.send("ada", sender="bob", wait=0).message_id
    until(lambda: bus.ls("bob"), pause=0.1)
    assert pane.entered(4) == [ONE] * 4
    steps = [fact for fact in bus.trace(ignored).history if fact.what != "attempted"][1:]
    assert [each.what for each in steps] == ["delivered", "reminded"] * 3 + ["delivered", "ignored"]
    gaps = [(later.at - sooner.at).total_seconds() for sooner, later in itertools.pairwise(steps)]
    assert all(gap >= 0.1 * 2**number for number, gap in enumerate(gaps[::2]))
    for name in ("bob", "postmaster"):
        [alert] = bus.ls(name)
        assert "still unread after every reminder" in alert.subject
