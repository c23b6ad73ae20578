"""Every 202 ends as exactly one message, whatever was killed and whoever was full."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dingbus.spool.backlog import backlog
from tests.harness import until
from tests.ingress.helpers import BEARER, Ingress, event_ids
from tests.proxy import relay

DECLARATIONS = """
[routes.in]
to = "ops"

[routes.both]
to = ["other", "ops"]

[tokens.ci]
secret_env = "HOOK_SECRET"
"""


@pytest.fixture(autouse=True)
def _recipients(bus):
    bus.add_recipient("ops")
    bus.add_recipient("other", max_unread=1)


def drained(user):
    return until(lambda: not backlog(user.home)["spooled"])


def test_killed_after_the_write_and_before_the_reply(user, server, bus):
    def kill_after_the_gate(data, forward):
        reply = forward(data)
        if b"created" in reply:
            ingress.process.kill()
            ingress.process.wait()
        return reply

    with relay(server, kill_after_the_gate) as url:
        ingress = Ingress(user, DECLARATIONS, env={"DINGBUS_URL": url})
        with pytest.raises(ConnectionError):
            ingress.event("/in", "once")
    [first] = bus.ls("ops")

    [receipt] = Ingress(user, None).event("/in", "once").receipts
    assert (receipt["outcome"], receipt["message_id"]) == ("deduplicated", first.id)
    assert len(bus.ls("ops")) == 1


def test_redis_killed_under_load(user, server, bus):
    ingress, stop = Ingress(user, DECLARATIONS), threading.Event()
    outcomes = []

    def keep_sending(sender):
        sent = []
        while not stop.wait(0.005):
            key = f"{sender}-{len(sent)}"
            outcomes.append(ingress.event("/in", key).receipts[0]["outcome"])
            sent.append(key)
        return sent

    def await_more(outcome):
        start = len(outcomes)
        until(lambda: outcomes[start:].count(outcome) >= 40)

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(keep_sending, sender) for sender in range(8)]
        try:
            for _ in range(2):
                await_more("created")
                server.kill()
                await_more("spooled")
                server.start()
            await_more("created")
        finally:
            stop.set()
    drained(user)

    arrived = event_ids(bus, "ops")
    assert len(arrived) == len(outcomes)
    for sender, sent in enumerate(senders):
        assert [key for key in arrived if key.startswith(f"{sender}-")] == sent.result()


def test_the_spool_outlives_the_server_which_starts_without_redis(user, server, bus):
    server.kill()
    ingress = Ingress(user, DECLARATIONS)
    for key in ("a", "b", "a"):
        assert ingress.event("/in", key).outcomes == ["spooled"]
    envelope = {"recipient": "ops", "source": "ci", "event_id": "c"}
    assert ingress.post("/v1/events", envelope, BEARER).receipts[0]["outcome"] == "spooled"
    ingress.process.kill()

    server.start()
    assert Ingress(user, None).event("/in", "d").receipts
    drained(user)
    assert event_ids(bus, "ops") == ["a", "b", "c", "d"]


def test_a_redis_that_hangs_counts_as_away(user, server, bus):
    ingress = Ingress(user, DECLARATIONS)
    server.process.send_signal(signal.SIGSTOP)
    assert [ingress.event("/in", key).outcomes for key in "ab"] == [["spooled"]] * 2
    server.process.send_signal(signal.SIGCONT)
    drained(user)
    assert event_ids(bus, "ops") == ["a", "b"]


def test_a_full_spool_answers_503(user, server, bus):
    server.kill()
    ingress = Ingress(user, DECLARATIONS, env={"DINGBUS_SPOOL_MIB": "1"})
    replies = [ingress.event("/in", key, ["x" * 400_000]) for key in "abc"]
    assert [reply.status for reply in replies] == [202, 202, 503]
    assert (replies[-1].json["error"], replies[-1].headers["Retry-After"]) == ("spool_full", "5")

    server.start()
    drained(user)
    assert event_ids(bus, "ops") == ["a", "b"]
    server.kill()
    assert ingress.event("/in", "c", ["x" * 400_000]).outcomes == ["spooled"]


def test_a_full_recipient_holds_up_no_other_and_catches_up_in_order(user, bus):
    ingress = Ingress(user, DECLARATIONS)
    for key in "abc":
        assert ingress.event("/both", key).receipts
    until(lambda: event_ids(bus, "ops") == ["a", "b", "c"])
    [error] = until(lambda: backlog(user.home)["errors"])
    assert "other has 1 unread" in error
    assert [alert.source for alert in bus.ls("postmaster")] == ["dingbus:spool"]

    bus.add_recipient("other", max_unread=10)
    until(lambda: event_ids(bus, "other") == ["a", "b", "c"])
    until(lambda: not backlog(user.home)["errors"])


def test_a_full_recipient_leaves_room_in_the_spool_for_an_outage(user, server):
    ingress = Ingress(user, DECLARATIONS, env={"DINGBUS_SPOOL_MIB": "1"})
    for key in "ab":
        assert ingress.event("/both", key, ["x" * 300_000]).receipts
    until(lambda: backlog(user.home)["errors"])
    reply = ingress.event("/both", "c", ["x" * 300_000])
    assert (reply.status, reply.outcomes[0]) == (503, "spool_full")
    server.kill()
    assert ingress.event("/in", "d", ["x" * 300_000]).outcomes == ["spooled"]


def test_a_retired_recipient_costs_no_other_its_copy_and_its_own_is_kept(user, bus):
    ingress = Ingress(user, DECLARATIONS)
    user("recipient", "retire", "other")
    for key in "abcdef":
        assert ingress.event("/both", key, {"n": key}).status == 202
    drained(user)
    assert event_ids(bus, "ops") == list("abcdef")
    assert backlog(user.home)["refused"] == 6
    [alert] = bus.ls("postmaster")
    advice = bus.read(alert.id).text
    assert "recipient_retired" in advice

    user("recipient", "restore", "other")
    bus.add_recipient("other", max_unread=10)
    user("-c", advice.splitlines()[-1], program="sh")
    assert event_ids(bus, "other") == list("abcdef")
    assert backlog(user.home)["refused"] == 0
