"""The transport that calls a Python function."""

import pytest

from tests.harness import until

HANDLERS = """
import os, sys, threading, dingbus, psutil

def record(message):
    if message.event_id == "500" and message.attempts == 1:
        raise ValueError("not yet")
    with open("seen", "a") as seen:
        print(message.event_id, file=seen)

def crash_once(message):
    record(message)
    if message.event_id == "300" and not os.path.exists("crashed"):
        open("crashed", "w").close()
        os._exit(1)

def kill_the_worker_once(message):
    record(message)
    if message.event_id == "300" and not os.path.exists("crashed"):
        open("crashed", "w").close()
        psutil.Process().parent().parent().kill()

async def coroutine(message):
    record(message)

def measure(message):
    with open("seen", "a") as seen:
        print(len(message.body), message.attempts, file=seen)

def segfault(message):
    os.kill(os.getpid(), 11)

def leave(message):
    sys.exit(4)

def hang(message):
    threading.Event().wait()
"""


@pytest.fixture(autouse=True)
def _handlers(user):
    (user.folder / "handlers.py").write_text(HANDLERS)


def run_through(user, bus, handler, count):
    bus.add_recipient("ann", call=f"handlers:{handler}", auto_archive=True)
    bus.emit_many({"recipient": "ann", "source": "ci", "event_id": str(n)} for n in range(count))
    user.start_worker()
    until(lambda: not bus.ls("ann", limit=1))
    return [int(line) for line in (user.folder / "seen").read_text().split()]


def test_a_failure_inside_a_batch_keeps_the_order(user, bus):
    assert run_through(user, bus, "record", 700) == list(range(700))
    [failed_once] = bus.ls("ann", archive=True, event_id="500")
    history = [(fact.what, fact.detail) for fact in bus.trace(failed_once.id).history]
    assert history[2] == ("error", "ValueError: not yet")
    assert {each.attempts for each in bus.ls("ann", archive=True) if each != failed_once} == {1}


def test_a_crash_inside_a_batch_repeats_only_its_own_message(user, bus):
    assert run_through(user, bus, "crash_once", 400) == [*range(301), *range(300, 400)]
    [crashed] = bus.ls("ann", archive=True, event_id="300")
    assert bus.trace(crashed.id).history[2].detail == "its process ended with exit 1"


def test_a_crash_repeats_at_most_one_batch(user, bus):
    seen = run_through(user, bus, "kill_the_worker_once", 400)
    assert list(dict.fromkeys(seen)) == list(range(400))
    assert 1 <= len(seen) - 400 <= 256


def test_large_and_small_bodies_arrive_whole_and_in_order(user, bus):
    sizes = [10, 10, 20_000, 10, 3_000_000, 20_000, 0, 10] * 5
    bus.add_recipient("ann", call="handlers:measure", auto_archive=True)
    for number, size in enumerate(sizes):
        bus.emit("ann", b"x" * size, source="ci", event_id=str(number))
    user.start_worker()
    until(lambda: not bus.ls("ann", limit=1))
    assert (user.folder / "seen").read_text().splitlines() == [f"{size} 1" for size in sizes]


def test_odd_handlers_harm_only_their_own_message(user, bus):
    user.start_worker()
    for handler, delivery, detail in [
        ("leave", "failed", "SystemExit: 4"),
        ("missing", "failed", "no attribute 'missing'"),
        ("segfault", "failed", "killed by signal 11"),
        ("hang", "failed", "timed out"),
        ("coroutine", "delivered", "here"),
    ]:
        bus.add_recipient(handler, call=f"handlers:{handler}", max_attempts=1, timeout="1s")
        sent = bus.emit(handler, source="ci", event_id="1", wait=60)
        assert sent.delivery == delivery
        assert any(detail in fact.detail for fact in bus.trace(sent.message_id).history)
    assert (user.folder / "seen").read_text() == "1\n"
