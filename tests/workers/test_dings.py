"""A real worker and the exec transport."""

import json
import signal

import pytest

from dingbus.store.delivery import delivery
from dingbus.store.recipients import recipients
from tests.harness import is_running, json_lines, until


@pytest.fixture
def dings(user):
    return lambda name="dings": json_lines(user.folder / f"{name}.jsonl")


def emit(bus, to, *event_ids, **options):
    envelopes = (
        {"recipient": to, "source": "ci", "event_id": each, **options} for each in event_ids
    )
    return [receipt.message_id for receipt in bus.emit_many(envelopes)]


def delivery_of(bus, message_id):
    return bus.trace(message_id).message.delivery


def facts(bus, message_id):
    return [fact.what for fact in bus.trace(message_id).history]


def test_only_the_unread_get_a_ding_and_in_order(user, bus, dings):
    bus.add_recipient("ann", exec="cat >> dings.jsonl")
    read, archived, withdrawn = emit(bus, "ann", "read", "archived", "withdrawn")
    bus.read(read), bus.archive(archived), bus.withdraw(withdrawn)
    emit(bus, "ann", "expired", expires="1ms")
    emit(bus, "ann", "quiet", no_wake=True)
    wanted = emit(bus, "ann", *"abcde", priority="low") + emit(
        bus, "ann", *"fghij", priority="high"
    )
    user.start_worker("--concurrency", 2)
    until(lambda: delivery_of(bus, wanted[-1]) == "delivered")
    assert [each["id"] for each in dings()] == wanted


def test_a_handler_gets_its_variables_and_no_secret(user, bus):
    bus.add_recipient("hook", http="http://127.0.0.1/", secret_env="HOOK_SECRET")
    bus.add_recipient("Ann", exec="env > env.txt")
    user.start_worker(env={"HOOK_SECRET": "s3cret", "DINGBUS_CLIENT_URL": "redis://client@h"})
    sent = bus.emit("ann", source="ci", event_id="1", wait=60)
    lines = (user.folder / "env.txt").read_text().splitlines()
    assert {
        f"DINGBUS_MESSAGE_ID={sent.message_id}", "DINGBUS_RECIPIENT=Ann", "DINGBUS_ATTEMPT=1",
        "DINGBUS_URL=redis://client@h",
    } <= set(lines)  # fmt: skip
    assert not [line for line in lines if "s3cret" in line or user.env["DINGBUS_URL"] in line]


def test_a_handler_that_always_fails_holds_up_nothing_for_ever(user, bus, dings):
    bus.add_recipient("ann", exec="cat >> dings.jsonl; echo broken >&2; exit 3", max_attempts=2)
    first, second = emit(bus, "ann", "1", "2")
    worker = user.start_worker("--log-format", "json")
    until(lambda: delivery_of(bus, second) == "failed")
    assert [each["id"] for each in dings()] == [first, first, second, second]
    assert [(each.state, each.delivery) for each in bus.ls("ann")] == [("unread", "failed")] * 2
    assert "exit 3: broken" in bus.read(bus.ls("postmaster")[0].id).text
    assert "exit 3: broken" in user("trace", first).out
    logged = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert [each["message"] for each in logged if each["fact"] == "DING failed"][:2] == [first] * 2

    bus.add_recipient("ann", exec="cat >> fixed.jsonl")
    user("retry", second, first)
    until(lambda: delivery_of(bus, first) == "delivered")
    assert [each["id"] for each in dings("fixed")] == [second, first]


def test_not_now_uses_up_no_attempt(user, bus):
    handler = "echo $DINGBUS_ATTEMPT >> tries; [ $(wc -l < tries) -gt 2 ] || exit 75"
    bus.add_recipient("ann", exec=handler, max_attempts=1)
    user.start_worker()
    sent = bus.emit("ann", source="ci", event_id="1", wait=60)
    assert sent.delivery == "delivered"
    assert (user.folder / "tries").read_text() == "1\n1\n1\n"
    assert facts(bus, sent.message_id) == ["stored", "deferred", "attempted", "delivered"]


def test_a_handler_may_ignore_its_input_and_leave_a_process_behind(user, bus):
    bus.add_recipient("ann", exec="tail --pid=$PPID -f /dev/null &", auto_archive=True)
    user.start_worker()
    sent = bus.emit("ann", "x" * 2_000_000, source="ci", event_id="1", wait=60)
    assert (sent.state, sent.delivery) == ("archived", "delivered")
    assert facts(bus, sent.message_id) == ["stored", "attempted", "delivered", "result", "archived"]


def test_a_time_out_ends_the_whole_process_group(user, bus):
    bus.add_recipient("ann", exec="sleep 600 & echo $! > pid; wait", timeout="1s", max_attempts=1)
    user.start_worker()
    sent = bus.emit("ann", source="ci", event_id="1", wait=60)
    assert sent.delivery == "failed"
    assert "timed out" in [fact.detail for fact in bus.trace(sent.message_id).history]
    until(lambda: not is_running(int((user.folder / "pid").read_text())))


def test_hung_recipients_do_not_hold_up_a_healthy_one(user, bus):
    hung = [f"hung{number}" for number in range(10)]
    for name in hung:
        bus.add_recipient(name, exec="sleep 600", timeout="1h")
        emit(bus, name, "1")
    bus.add_recipient("ann", exec="true")
    user.start_worker()
    until(lambda: all(bus.ls(name)[0].delivery == "attempted" for name in hung))
    for event_id in "123":
        assert bus.emit("ann", source="ci", event_id=event_id, wait=60).delivery == "delivered"
    assert [facts(bus, bus.ls(name)[0].id) for name in hung] == [["stored", "attempted"]] * 10


def test_a_coalesced_ding_stands_for_all_that_is_unread(user, bus, dings):
    bus.add_recipient("ann", exec="cat >> dings.jsonl", mode="coalesced")
    ids = emit(bus, "ann", *map(str, range(60)), body="secret")
    user.start_worker()
    until(lambda: {each.delivery for each in bus.ls("ann")} == {"delivered"})
    [ding] = dings()
    assert (ding["recipient"], ding["unread"]) == ("ann", 60)
    assert [each["id"] for each in ding["messages"]] == ids[:50]
    assert "secret" not in json.dumps(ding)


def test_a_ding_waits_for_resume_for_a_transport_and_for_its_own_host(user, bus, dings):
    handler = "cat >> dings.jsonl"
    bus.add_recipient("paused", exec=handler)
    bus.add_recipient("bare")
    bus.add_recipient("far", exec=handler, host="elsewhere.example")
    bus.add_recipient("marker", exec="true")
    user("recipient", "pause", "paused")
    ids = {emit(bus, name, "1")[0] for name in ("paused", "bare", "far")}
    user.start_worker()
    assert bus.emit("marker", source="ci", event_id="1", wait=60).delivery == "delivered"
    assert dings() == []

    user("recipient", "resume", "paused")
    recipients.add(bus._store, "bare", {"exec": handler})
    recipients.add(bus._store, "far", {"host": "here"})
    until(lambda: {each["id"] for each in dings()} == ids)


def test_a_slow_ding_keeps_its_lease_and_sigterm_lets_it_finish(user, bus, server, dings):
    wait_for_go = "cat >> dings.jsonl; while [ ! -e go ]; do sleep 0.1; done"
    bus.add_recipient("ann", exec=wait_for_go, timeout="1h")
    first, second = emit(bus, "ann", "1", "2")
    worker = user.start_worker("--concurrency", 2)
    until(dings)
    started = bus._store.now()
    until(lambda: bus._store.now() > started + (delivery.LEASE_SECONDS + 1) * 1000)
    worker.send_signal(signal.SIGTERM)
    until(lambda: "dings_in_hand=1" in worker.log.read_text())
    (user.folder / "go").touch()
    assert worker.wait() == 0
    assert [each["id"] for each in dings()] == [first]
    assert (delivery_of(bus, first), delivery_of(bus, second)) == ("delivered", "queued")
    assert "No worker is alive" in bus.emit("ann", source="ci", event_id="3").warnings[0]


def test_an_alert_that_fails_causes_no_other(user, bus):
    for name in ("ann", "postmaster"):
        bus.add_recipient(name, exec="false", max_attempts=1, supervisor=name)
    emit(bus, "ann", "1")
    user.start_worker()
    until(lambda: [each.delivery for each in bus.ls("postmaster")] == ["failed"])
    assert len(bus.ls("postmaster")) == 1
