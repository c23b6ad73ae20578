"""One identity makes one message and one DING, whatever happens to the producer."""

import subprocess
import threading

import pytest

from tests.harness import json_lines, until
from tests.proxy import relay

EVENT = ["ann", "--source", "timer", "--event-id", "2026-07-31", "--body", "disk 91%", "--json"]


def race(user):
    racers = [user.start(*EVENT, program="emit", stderr=subprocess.DEVNULL) for _ in range(12)]
    assert [racer.wait() for racer in racers] == [0] * 12
    receipts = [json_lines(racer.log)[0] for racer in racers]
    assert sorted(each["outcome"] for each in receipts) == ["created"] + ["deduplicated"] * 11
    [message_id] = {each["message_id"] for each in receipts}
    return message_id


def dinged_so_far(user):
    """DINGs are in order, so once a new one has come, no earlier one is still on its way."""
    user("emit", "ann", "--source", "test", "--event-id", "marker", "--wait", "60s")
    *earlier, marker = json_lines(user.folder / "dings.jsonl")
    assert marker["event_id"] == "marker"
    return [each["id"] for each in earlier]


def test_twelve_concurrent_producers(user, bus):
    bus.add_recipient("ann", exec="cat >> dings.jsonl")
    user.start_worker()
    message_id = race(user)
    assert [each.id for each in bus.ls("ann")] == [message_id] == dinged_so_far(user)


def test_twelve_producers_race_to_start_the_private_redis(newcomer):
    newcomer("recipient", "add", "ann", "--exec", "cat >> dings.jsonl")
    newcomer("down")
    message_id = race(newcomer)
    assert (newcomer.home / "redis/redis.log").read_text().count("just started") == 2
    assert newcomer("ls", "ann", "--json").json["id"] == message_id
    newcomer.start_worker()
    assert dinged_so_far(newcomer) == [message_id]


@pytest.mark.parametrize(
    ("step", "retry_says"),
    [
        ("before the request", "created"),
        ("in the middle of the request", "created"),
        ("after the write", "deduplicated"),
    ],
)
def test_a_producer_is_killed_and_retries(user, bus, server, step, retry_says):
    bus.add_recipient("ann")
    reached, killed = threading.Event(), threading.Event()

    def stall(data, forward):
        if not data.count(b"EVAL\r\n"):
            return forward(data)  # EVALSHA: the server does not know the script yet.
        if step == "in the middle of the request":
            forward(data[:-5], expect_reply=False)
        elif step == "after the write":
            forward(data)
        reached.set()
        killed.wait()
        return None

    with relay(server, stall) as url:
        producer = user.start(*EVENT, program="emit", env={"DINGBUS_URL": url})
        until(reached.is_set)
        producer.kill()
        producer.wait()
        killed.set()
    assert user("emit", *EVENT).json["outcome"] == retry_says
    assert len(bus.ls("ann", all=True)) == 1


def test_a_lost_reply_is_sent_again_and_still_says_created(user, bus, server):
    bus.add_recipient("ann")
    lost = []

    def lose_the_first_receipt(data, forward):
        reply = forward(data)
        if b"created" in reply and not lost:
            return lost.append(reply)
        return reply

    with relay(server, lose_the_first_receipt) as url:
        receipt = user("emit", *EVENT, env={"DINGBUS_URL": url}).json
    assert receipt["message_id"].encode() in lost[0]
    assert receipt["outcome"] == "created"
    assert user("emit", *EVENT).json["outcome"] == "deduplicated"
    assert len(bus.ls("ann", all=True)) == 1


def test_a_replay_after_archive_purge_and_retirement(user, bus):
    bus.add_recipient("ann", exec="cat >> dings.jsonl")
    user.start_worker()
    first = user("emit", *EVENT).json
    until(lambda: bus.ls("ann")[0].delivery == "delivered")
    for step in (
        ["archive", first["message_id"]],
        ["purge", "ann", "--older-than", "0s"],
        ["recipient", "retire", "ann"],
    ):
        user(*step)
        assert user("emit", *EVENT).json == {**first, "outcome": "deduplicated"}
    user("recipient", "restore", "ann")
    assert bus.ls("ann", all=True) == []
    assert dinged_so_far(user) == [first["message_id"]]
