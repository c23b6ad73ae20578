"""Giving results, and waiting for them."""

import asyncio
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from dingbus import AsyncBus, InvalidInput, NoResult, Refused, TryAgain
from dingbus.operations import results
from dingbus.store import keys
from dingbus.store.delivery import delivery
from tests.harness import free_port, until
from tests.staging import ding

EVENT = ("--source", "shop", "--event-id", "7", "--body", "order")


@pytest.fixture(autouse=True)
def _inboxes(bus):
    bus.add_recipient("ada")
    bus.add_recipient("bob", exec="true", max_attempts=1)


def emit(bus, event_id="1", to="ada", **options):
    return bus.emit(to, "work", source="ci", event_id=event_id, **options).message_id


def until_awaited(server, message_id):
    until(lambda: server.client.zscore(keys.WAITED_FOR, message_id))


def test_the_first_result_stands(user, bus):
    message_id = emit(bus)
    assert bus.ls("ada")[0].to_json()["result"] is None
    given = user("done", message_id, "--file", "-", "--json", stdin=b"\xff ok").json
    assert (given["state"], given["result"].keys()) == ("archived", {"status", "at"})
    assert bus.done(message_id, b"\xff ok").to_json()["result"] == given["result"]
    refused = user("fail", message_id, "--file", "-", "--json", stdin=b"\xff ok", status=3).json
    assert refused["error"] == "wrong_state"
    for other in (b"", b"\xff no"):
        with pytest.raises(Refused, match="first result stands"):
            bus.done(message_id, other)

    assert user("await", message_id).raw == b"\xff ok"
    whole = {**given["result"], "body": "\\xff ok", "body_base64": "/yBvaw=="}
    awaited = user("await", message_id, "--json").json
    assert (awaited["body"], awaited["result"]) == ("work", whole)
    assert bus.read(message_id).to_json()["result"] == whole
    facts = [(fact.what, fact.detail) for fact in bus.trace(message_id).history]
    assert facts == [("stored", ""), ("result", "done"), ("archived", "")]


def test_fail_leaves_standard_input_alone_and_makes_await_exit_1(user, bus):
    message_id = emit(bus)
    assert user.start("fail", message_id, stdin=subprocess.PIPE).wait(60) == 0
    awaited = user("await", message_id, status=1)
    assert (awaited.out, "is failed" in awaited.err) == ("", True)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda bus, each: bus.done(each), "done"),
        (lambda bus, each: bus.withdraw(each), "message_gone: .*withdrawn"),
        (lambda bus, _: emit(bus, "2", "bob", supersede="k"), "message_gone: .*superseded by"),
        (lambda bus, _: bus.retire("bob", successor="ada"), "message_gone: .*forwarded as"),
        (lambda bus, _: ding(bus, "bob", error="no route"), "ding_failed: .*no route"),
    ],
)
def test_a_waiter_is_told_of_every_ending(bus, server, change, expected):
    message_id = emit(bus, to="bob", supersede="k")
    assert_told(bus, server, message_id, change, expected)


def test_a_waiter_outlasts_archiving(bus, server):
    late, lost = (bus.archive(emit(bus, each)).id for each in "12")
    assert_told(bus, server, late, lambda bus, each: bus.fail(each), "failed")
    assert_told(bus, server, lost, lambda bus, _: bus.purge("ada", older_than=0), ".*purged")
    assert not server.client.exists(keys.RESULTS)


def test_a_waiter_outlasts_a_restart_of_redis(user, bus, server):
    waiter = user.start("await", message_id := emit(bus))
    until_awaited(server, message_id)
    server.kill()
    server.start()
    until(lambda: bus.done(message_id, "late"))
    assert (waiter.wait(60), waiter.log.read_text()) == (0, "late")


def assert_told(bus, server, message_id, change, expected):
    def wait():
        try:
            return bus.result(message_id, timeout="25s").status
        except NoResult as lack:
            return f"{lack.code}: {lack}"

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait)
        until_awaited(server, message_id)
        until(lambda: server.client.info("clients")["blocked_clients"])
        change(bus, message_id)
        # Only a signal takes the request away, so the last look at the time-out cannot pass this.
        assert server.client.zscore(keys.WAITED_FOR, message_id) is None
        assert re.match(expected, waiting.result())


def test_a_wait_ends_at_the_deadline_of_its_message_or_its_own(user, bus):
    with pytest.raises(NoResult, match="expired"):
        bus.result(emit(bus, expires="200ms"))
    bus.add_recipient("ada", inbound="ask")
    held = emit(bus, "2")
    late = user("await", held, "--timeout", "50ms", "--json", status=1)
    assert (late.json["result"], "body" in late.json) == (None, False)
    assert "Timed out" in late.err
    with pytest.raises(Refused, match="Approve it first"):
        bus.done(held)


def test_an_emit_that_is_killed_while_it_awaits_can_be_repeated(user, bus, server):
    first = user.start("emit", "ada", *EVENT, "--await", "10m")
    [message] = until(lambda: bus.ls("ada"))
    until_awaited(server, message.id)
    first.kill()
    bus.done(message.id, "charged")
    assert user("emit", "ada", *EVENT, "--await", "10m").out == "charged"
    again = user("emit", "ada", *EVENT[:4], "--await", "10m", "--json", "--", "false").json
    assert (again["outcome"], again["result"]["body"]) == ("deduplicated", "charged")

    assert bus.purge("ada", older_than=0) == 1
    assert not server.client.exists(keys.RESULTS)
    purged = user("emit", "ada", *EVENT, "--await", "10m", "--json", status=1)
    assert (purged.json["state"], purged.json["result"]) == ("purged", None)


def test_a_batch_is_stored_whole_and_then_answered_in_order(user, bus):
    bus.done(emit(bus, "0"), "first")
    lines = [{"event_id": "0"}, {"event_id": "1", "recipient": "eve"}, {"event_id": "2"}]
    flags = ("--source", "ci", "--body", "work", "--await", "50ms", "--json")
    stdin = "\n".join(map(json.dumps, lines))
    done, refused, late = user("emit", "ada", "--batch", *flags, stdin=stdin, status=3).lines
    assert (done["result"]["body"], refused["line"], late["result"]) == ("first", 2, None)


def test_a_spooled_event_is_not_awaited(user):
    away = {"DINGBUS_URL": f"redis://127.0.0.1:{free_port()}"}
    spooled = user("emit", "ada", *EVENT, "--spool", "--await", "10m", env=away, status=75)
    assert "Run the same command again" in spooled.err


def test_a_reply_is_the_result_of_mail(user, bus):
    asking = user.start("send", "ada", "--as", "bob", "--body", "2+2?", "--await", "10m", "--json")
    [question] = until(lambda: bus.ls("ada"))
    bus.add_recipient("cy")
    for meddler in ("bob", "cy"):
        bus.reply(question.id, "5", sender=meddler, wait=0)
    for answer in ("4", "or so"):
        assert bus.reply(question.id, answer, sender="ada", wait=0).outcome == "created"
    assert asking.wait(60) == 0
    assert json.loads(asking.log.read_text())["result"]["body"] == "4"
    # As a program does that was written before a reply archived its question.
    assert (bus.read(question.id).text, bus.archive(question.id).state) == ("2+2?", "archived")

    event = emit(bus)
    assert user("reply", event, "--as", "ada", "--body", "seen").out == f"done {event}\n"
    assert bus.result(event).text == "seen"


def test_a_dict_or_a_list_is_stored_as_json(any_bus):
    bus = any_bus
    bus.add_recipient("ada")
    event = bus.emit("ada", {"order": "é"}, source="shop", event_id="7").message_id
    mail = bus.send("ada", [1, None], sender="ada", wait=0).message_id
    assert [bus.read(each).text for each in (event, mail)] == ['{"order":"é"}', "[1,null]"]
    with pytest.raises(InvalidInput, match="body: cannot be written as JSON"):
        bus.done(event, {"socket": object()})
    bus.fail(event, {"code": 5})
    bus.reply(mail, [], sender="ada", wait=0)
    assert [bus.result(each).text for each in (event, mail)] == ['{"code":5}', "[]"]


def test_anothers_message_answers_as_an_unknown_one(bus):
    def refusal(operation, message_id, *arguments):
        with pytest.raises(Refused) as raised:
            operation(bus._store, message_id, *arguments, owner="Bob")
        return str(raised.value.to_json()).replace(message_id, "ID")

    private, unknown = emit(bus), "0" * keys.ID_LENGTH
    for operation, argument in ((results.finish, "done"), (results.wait_for, 0)):
        assert refusal(operation, private, argument) == refusal(operation, unknown, argument)


def test_many_tasks_await_their_own_results(server):
    async def ask(bus, number):
        receipt = await bus.emit("ada", [number], source="ci", event_id=str(number))
        waiting = asyncio.create_task(bus.result(receipt.message_id))
        await bus.done(receipt.message_id, str(number))
        return int((await waiting).text)

    async def ask_all():
        async with AsyncBus(server.url) as bus:
            return await asyncio.gather(*(ask(bus, number) for number in range(100)))

    assert asyncio.run(ask_all()) == list(range(100))


def test_a_full_redis_still_takes_results_and_tells_those_who_wait(bus, server):
    bus.add_recipient("cy", exec="true", auto_archive=True)
    by_hand, by_handler = emit(bus), emit(bus, to="cy")
    [lease] = delivery.cycle(bus._store, "here", room=1).leases
    question = bus.send("ada", "?", sender="bob", wait=0).message_id
    server.client.config_set("maxmemory", 1)
    assert_told(bus, server, by_hand, lambda bus, each: bus.fail(each, "x" * 100_000), "failed")
    report = delivery.Report(lease, delivered=[by_handler], outputs={by_handler: b"out"})
    delivery.cycle(bus._store, "here", room=0, reports=[report])
    assert bus.result(by_handler).body == b"out"
    assert bus.read(by_hand).result.body == b"x" * 100_000
    with pytest.raises(TryAgain, match="out of memory"):  # It is new mail too.
        bus.reply(question, "!", sender="ada")
    assert bus.trace(question).message.state == "unread"
