"""Handlers run in lasting processes, apart from delivery and from each other."""

import os
import signal

import psutil
import pytest

from dingbus.workers.handlers import pool
from tests.harness import is_running, json_lines, until

HANDLERS = """
import asyncio, atexit, json, os, re, subprocess, threading, time, dingbus

def note(message, **more):
    with open("seen", "a") as seen:
        print(json.dumps({"to": message.recipient, "pid": os.getpid(), **more}), file=seen)

def runaway(message):
    note(message, child=subprocess.Popen(["sleep", "600"]).pid)
    re.match("(a+)+$", "a" * 100 + "!")

def obey(message):
    note(message)
    if message.text == "crash":
        os._exit(3)
    if message.text == "hang":
        threading.Event().wait()
    if message.text == "busy":
        raise dingbus.NotNow("later, please")
    if message.text == "farewell":
        print("said aloud")
        atexit.register(open, "exited", "w")
    while message.text == "wait" and not os.path.exists("go"):
        time.sleep(0.02)

def count(messages):
    note(messages[0], listed=len(messages))

async def echo(reader, writer):
    while line := await reader.readline():
        writer.write(line)

async def watch():
    while not os.path.exists("go"):
        await asyncio.sleep(0.02)
    open("noticed", "w").close()

kept = []

async def keep_a_client(message):
    if not kept:
        server = await asyncio.start_unix_server(echo, "echo")
        kept.extend([*await asyncio.open_unix_connection("echo"), server])
        kept.append(asyncio.create_task(watch()))
    reader, writer, *_ = kept
    writer.write(message.body + b"\\n")
    note(message, echoed=(await reader.readline()).decode())
"""


@pytest.fixture(autouse=True)
def seen(user):
    (user.folder / "handlers.py").write_text(HANDLERS)
    return lambda: json_lines(user.folder / "seen")


def deliver(bus, name, body=""):
    return bus.emit(name, body, source="ci", event_id=os.urandom(8).hex(), wait=60)


def errors(bus, receipt):
    return [fact.detail for fact in bus.trace(receipt.message_id).history if fact.what == "error"]


def test_a_handler_that_holds_the_interpreter_stops_no_other(user, bus, seen):
    bus.add_recipient("ann", call="handlers:runaway", timeout="1h")
    bus.add_recipient("bob", call="handlers:obey")
    bus.add_recipient("cat", exec="true")
    bus.emit("ann", source="ci", event_id="1")
    user.start_worker()
    until(seen)
    assert [deliver(bus, name).delivery for name in ("bob", "cat")] == ["delivered"] * 2


def test_the_time_out_ends_a_handler_and_what_it_started_so_up_obeys_sigterm(user, bus, seen):
    bus.add_recipient("ann", call="handlers:runaway", timeout="2s", max_attempts=1)
    sent = bus.emit("ann", source="ci", event_id="1")
    up = user.start("up")
    [call] = until(seen)
    family = psutil.Process(up.pid).children(recursive=True)
    up.terminate()
    assert up.wait() == 0
    assert errors(bus, sent) == ["timed out"]
    assert {call["pid"], call["child"]} < {each.pid for each in family}
    until(lambda: not any(is_running(each.pid) for each in family))


@pytest.mark.parametrize("victim", ["fork server", "worker", "supervisor", "group"])
def test_a_kill_leaves_no_handler_behind(user, bus, seen, victim):
    bus.add_recipient("ann", call="handlers:runaway", timeout="1h")
    bus.emit("ann", source="ci", event_id="1")
    supervisor = user.start("worker", "--concurrency", 1, start_new_session=True)
    call = until(seen)[0]
    fork_server, worker, *_ = psutil.Process(call["pid"]).parents()
    pids = {"fork server": fork_server.pid, "worker": worker.pid, "supervisor": supervisor.pid}
    os.kill(pids.get(victim, -supervisor.pid), signal.SIGKILL)
    until(lambda: not any(map(is_running, [call["pid"], call["child"], fork_server.pid])))
    if victim == "fork server":
        until(lambda: len(seen()) == 2)


def test_a_crash_spares_a_neighbour_in_the_same_function(user, bus, seen):
    for name in ("ann", "bob"):
        bus.add_recipient(name, call="handlers:obey", max_attempts=1)
    user.start_worker()
    slow = bus.emit("ann", "wait", source="ci", event_id="1")
    until(seen)
    assert errors(bus, deliver(bus, "bob", "crash")) == ["its process ended with exit 3"]
    (user.folder / "go").touch()
    until(lambda: bus.trace(slow.message_id).message.delivery == "delivered")
    assert [each["to"] for each in seen()] == ["ann", "bob"]


def test_sigterm_to_every_process_lets_the_call_finish_and_its_process_exit(user, bus, seen):
    bus.add_recipient("ann", call="handlers:obey")
    worker = user.start_worker()
    deliver(bus, "ann", "farewell")
    assert "said aloud" in worker.log.read_text()
    slow = bus.emit("ann", "wait", source="ci", event_id="1")
    until(lambda: len(seen()) == 2)
    for process in [worker, *psutil.Process(worker.pid).children(recursive=True)]:
        process.terminate()
    (user.folder / "go").touch()
    assert worker.wait() == 0
    assert bus.trace(slow.message_id).message.delivery == "delivered"
    assert (user.folder / "exited").exists()


def test_a_process_that_died_while_idle_costs_no_attempt(user, bus, seen):
    bus.add_recipient("ann", call="handlers:obey", max_attempts=1)
    user.start_worker()
    deliver(bus, "ann")
    os.kill(pid := seen()[0]["pid"], signal.SIGKILL)
    until(lambda: not psutil.pid_exists(pid))
    assert deliver(bus, "ann").delivery == "delivered"


def test_an_import_may_be_slow_or_broken_and_then_mended(user, bus):
    bus.add_recipient("ann", call="late:handle", timeout="1s", max_attempts=1)
    user.start_worker()
    for code, error in [
        ("import os; os._exit(2)", "late:handle did not load: its process ended with exit 2"),
        ("1 / 0", "late:handle did not load: ZeroDivisionError: division by zero"),
        ("import time; time.sleep(1.5); handle = id", None),
    ]:
        (user.folder / "late.py").write_text(code)
        assert errors(bus, deliver(bus, "ann")) == ([error] if error else [])


def test_not_now_and_coalesced_calls_cross_to_the_process(user, bus, seen):
    bus.add_recipient("ann", call="handlers:obey", max_attempts=1)
    bus.add_recipient("bob", call="handlers:count", mode="coalesced")
    busy = bus.emit("ann", "busy", source="ci", event_id="1")
    bus.emit_many({"recipient": "bob", "source": "ci", "event_id": str(n)} for n in range(60))
    user.start_worker()
    until(lambda: bus.trace(busy.message_id).history[-1].detail == "later, please")
    assert bus.trace(busy.message_id).history[-1].what == "deferred"
    until(lambda: {each.delivery for each in bus.ls("bob")} == {"delivered"})
    assert [each["listed"] for each in seen() if each["to"] == "bob"] == [50]


def test_an_async_handler_keeps_its_client_and_its_tasks(user, bus, seen):
    bus.add_recipient("ann", call="handlers:keep_a_client", max_attempts=1)
    user.start_worker()
    assert [deliver(bus, "ann", body).delivery for body in "abc"] == ["delivered"] * 3
    assert [each["echoed"] for each in seen()] == ["a\n", "b\n", "c\n"]
    (user.folder / "go").touch()
    until((user.folder / "noticed").exists)


def test_a_healthy_recipient_is_served_while_130_hang(user, bus, seen):
    names = [f"hung-{number}" for number in range(130)]
    for name in [*names, "ann"]:
        bus.add_recipient(name, call="handlers:obey", timeout="1h")
    bus.emit_many({"recipient": n, "source": "ci", "event_id": "1", "body": "hang"} for n in names)
    user.start_worker()
    assert deliver(bus, "ann").delivery == "delivered"
    until(lambda: len(seen()) == 131)
    assert deliver(bus, "ann").delivery == "delivered"


def test_recipients_that_are_due_together_each_get_their_own_outcome(user, bus, seen):
    bodies = ["", "wait", "", "crash", "", "busy", "", "crash", ""] * 3
    names = [f"agent-{number:02}" for number in range(len(bodies))]
    for name in names:
        bus.add_recipient(name, call="handlers:obey", max_attempts=1)
    user.start_worker()
    deliver(bus, names[0])
    sent = bus.emit_many(
        {"recipient": name, "source": "ci", "event_id": "1", "body": body}
        for name, body in zip(names, bodies, strict=True)
    )

    def last_facts():
        return [bus.trace(each.message_id).history[-1].what for each in sent]

    expected = {"": "delivered", "wait": "attempted", "crash": "failed", "busy": "deferred"}
    until(lambda: last_facts() == [expected[body] for body in bodies])
    (user.folder / "go").touch()
    until(lambda: last_facts()[1::9] == ["delivered"] * 3)
    called = [each["to"] for each in seen()[1:]]
    assert {called.count(n) for n, body in zip(names, bodies, strict=True) if body != "busy"} == {1}


def test_many_recipients_share_a_few_processes(user, bus, seen):
    names = [f"agent-{number}" for number in range(500)]
    for name in names:
        bus.add_recipient(name, call="handlers:obey")
    bus.emit_many({"recipient": name, "source": "ci", "event_id": "1"} for name in names)
    user.start_worker()
    until(lambda: len(seen()) == 500)
    assert len({each["pid"] for each in seen()}) < 100


def test_idle_processes_are_stopped_down_to_one_for_each_recent_function(monkeypatch):
    monkeypatch.setattr(pool, "_SECONDS_TO_KEEP_A_SPARE", 0)
    monkeypatch.setattr(pool, "_MOST_IDLE", 2)
    processes, never = pool.Pool(), 1e9
    others = set(psutil.Process().children(recursive=True))

    def remaining():
        processes.trim()
        return len(set(psutil.Process().children(recursive=True)) - others) - 1  # The fork server.

    try:
        with processes.borrow("builtins:id", never), processes.borrow("builtins:id", never):
            assert remaining() == 2
        until(lambda: remaining() == 1)
        for function in ("builtins:str", "builtins:repr", "builtins:hash"):
            with processes.borrow(function, never) as last:
                pass
        until(lambda: remaining() == 2)
        assert last.is_running
    finally:
        processes.close()
    assert remaining() == -1
