"""The transport that runs a function inside the worker."""

import pytest

from tests.harness import until

HANDLERS = """
import os, sys, threading, dingbus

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

async def coroutine(message):
    record(message)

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


def test_a_crash_repeats_at_most_one_batch(user, bus):
    seen = run_through(user, bus, "crash_once", 400)
    assert list(dict.fromkeys(seen)) == list(range(400))
    assert 1 <= len(seen) - 400 <= 256


def test_odd_handlers_harm_only_their_own_message(user, bus):
    user.start_worker()
    for handler, delivery, detail in [
        ("leave", "failed", "SystemExit: 4"),
        ("missing", "failed", "no attribute 'missing'"),
        ("hang", "failed", "timed out"),
        ("coroutine", "delivered", "here"),
    ]:
        bus.add_recipient(handler, call=f"handlers:{handler}", max_attempts=1, timeout="1s")
        sent = bus.emit(handler, source="ci", event_id="1", wait=60)
        assert sent.delivery == delivery
        assert any(detail in fact.detail for fact in bus.trace(sent.message_id).history)
    assert (user.folder / "seen").read_text() == "1\n"
