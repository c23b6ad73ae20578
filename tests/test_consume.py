"""`consume` on `Bus` and on `AsyncBus`."""

import asyncio
import random
import sys
from itertools import islice

import fakeredis
import pytest

from dingbus import AsyncBus, InvalidInput, Refused
from tests.harness import until
from tests.staging import fill


def facts(bus, message_id):
    return [fact.what for fact in bus.trace(message_id).history]


def test_it_takes_each_in_order_and_releases_what_is_left(any_bus):
    any_bus.add_recipient("ann")
    first, second, third = fill(any_bus, "ann", 3)
    for message in any_bus.consume("ann"):
        if message.id == second:
            break
        any_bus.done(message.id, {"n": 1})
    assert any_bus.result(first).status == "done"
    assert [each.id for each in any_bus.next("ann", invocation="other")] == [second, third]
    assert list(any_bus.consume("ann", wait=0)) == []


def test_a_message_that_is_never_finished_holds_up_no_other_and_comes_again(bus):
    bus.add_recipient("ann")
    poison, *others = fill(bus, "ann", 4)
    seen = []
    for message in bus.consume("ann"):
        seen.append(message.id)
        if message.id != poison:
            bus.done(message.id)
        elif set(others) <= set(seen):
            break
    assert [each for each in seen if each != poison] == others
    assert 2 <= seen.count(poison) <= 4


def test_unfinished_messages_whose_rest_is_always_over_starve_no_other(bus, monkeypatch):
    monkeypatch.setattr(
        "dingbus.operations.consumer._LONGEST_REST_SECONDS", 0
    )  # As for a very slow body.
    bus.add_recipient("ann")
    poison, *others = fill(bus, "ann", 3)
    seen = []
    for message in islice(bus.consume("ann"), 6):
        seen.append(message.id)
        if message.id != poison:
            bus.done(message.id)
    assert seen == [poison, poison, others[0], poison, others[1], poison]


def test_the_lease_is_renewed_while_the_body_runs_and_runs_out_after_a_kill(user, bus):
    bus.add_recipient("ann")
    [only] = fill(bus, "ann", 1)
    program = """
import signal, dingbus
for message in dingbus.Bus().consume("ann", lease="2s"):
    print("has it", flush=True)
    signal.pause()
"""
    consumer = user.start("-c", program, program=sys.executable)
    until(lambda: "has it" in consumer.log.read_text())
    assert bus.next("ann", invocation="rival", wait="3s") == []
    consumer.kill()
    assert [each.id for each in bus.next("ann", invocation="rival", wait="1m")] == [only]


def test_bad_arguments_are_refused(bus):
    with pytest.raises(Refused, match="nobody"):
        next(bus.consume("nobody"))
    with pytest.raises(InvalidInput, match="lease"):
        next(bus.consume("ann", lease="soon"))


def test_a_task_waits_renews_and_releases_on_break():
    async def main():
        fake = fakeredis.FakeAsyncRedis(server=fakeredis.FakeServer())
        async with AsyncBus(fake) as bus:
            await bus.add_recipient("ann")
            sent = asyncio.create_task(bus.emit("ann", {"order": 7}, source="s", event_id="1"))
            async for message in bus.consume("ann", lease="2s"):
                assert (message.id, message.text) == ((await sent).message_id, '{"order":7}')
                assert await bus.next("ann", invocation="rival", wait="3s") == []
                break
        return await AsyncBus(fake).next("ann", invocation="rival")

    assert len(asyncio.run(main())) == 1


def test_consumers_that_are_cancelled_at_any_point_leave_nothing_undone(server, bus):
    bus.add_recipient("ann")
    ids, chance, finished = fill(bus, "ann", 24), random.Random(1), set()

    async def work(shared):
        async for message in shared.consume("ann", lease="2s"):
            await shared.done(message.id, message.event_id)

    async def keep_cancelling(shared):
        while len(finished) < len(ids):
            task = asyncio.create_task(work(shared))
            for _ in range(chance.randrange(400)):
                await asyncio.sleep(0)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            finished.update(each.id for each in await shared.ls("ann", archive=True))

    async def main():
        async with AsyncBus(server.url) as shared:
            await asyncio.gather(*(keep_cancelling(shared) for _ in range(4)))

    asyncio.run(main())
    assert [bus.result(each).text for each in ids] == [bus.read(each).event_id for each in ids]
    assert any("released" in facts(bus, each) for each in ids)
