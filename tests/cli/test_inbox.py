import re
import signal
import sys

import pytest

from tests.harness import json_lines, until

NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold]red[/]"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture(autouse=True)
def _recipient(bus):
    bus.add_recipient("ann")


@pytest.mark.parametrize("command", ["ls", "wait", "read", "thread", "trace"])
def test_control_codes_never_reach_a_terminal(user, bus, command):
    sent = bus.emit("ann", NASTY, source="ci\u202e", event_id="run-17", subject=NASTY + "\nnext")
    shown = user(command, "ann" if command in ("ls", "wait") else sent.message_id).out
    assert not CONTROL.search(shown)
    assert "\\x1b]0;title" in shown
    assert "ci\\u202e" in shown
    assert "run-17" in shown


def test_a_table_fits_80_columns_and_keeps_ids_whole(user, bus):
    sent = bus.emit("ann", source="s" * 200, event_id="e" * 200, subject="word " * 200)
    table = user("ls", env={"DINGBUS_AS": "ann"}).out
    assert max(map(len, table.splitlines())) <= 80
    assert sent.message_id in table


def test_an_empty_result_prints_nothing(user):
    assert user("ls", "ann", "--json").out == user("ls", "ann").out == ""


def test_an_unknown_id_stops_no_other(user, bus):
    sent = bus.emit("ann", source="ci", event_id="1")
    refusal, done = user("archive", "nonsense", sent.message_id, "--json", status=3).lines
    assert (refusal["error"], done["state"]) == ("unknown_message", "archived")


def test_a_withdrawn_message_stays_traceable(user, bus):
    sent = bus.emit("ann", source="ci", event_id="1")
    user("withdraw", sent.message_id)
    history = user("trace", sent.message_id, "--json").json["history"]
    assert [fact["what"] for fact in history] == ["stored", "withdrawn"]


def is_blocked(server):
    return server.client.info("clients")["blocked_clients"] > 0


def test_wait_ends_on_a_message_on_its_time_out_and_on_ctrl_c(user, bus, server):
    assert user("wait", "ann", "--timeout", "10ms", status=1).out == ""

    interrupted = user.start("wait", "ann")
    until(lambda: is_blocked(server))
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.wait() == 130

    waiter = user.start("wait", "ann", "--json")
    until(lambda: is_blocked(server))
    bus.emit("ann", "hello", source="ci", event_id="1")
    assert waiter.wait() == 0
    assert json_lines(waiter.log)[0]["body"] == "hello"
    assert bus.ls("ann")[0].state == "unread"


def test_a_ctrl_c_that_lands_in_a_finalizer_still_ends_a_wait(user):
    script = """
from dingbus.cli.main import main
from dingbus.store.backend import listen

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def block(*_):
    Interrupted()
    yield from ()

listen.alone = block
main()
"""
    user("-c", script, "wait", "ann", "--timeout", "2s", program=sys.executable, status=130)
