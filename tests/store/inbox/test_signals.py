"""Waiting blocks on Redis. The slow look is put off here, so only a signal can end a wait."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import fakeredis
import pytest
import redis

from dingbus import AsyncBus, Bus, Refused
from dingbus.model.envelope import validate
from dingbus.store import keys
from dingbus.store.gate import gate
from dingbus.store.inbox import inbox, signals, waits
from tests.harness import until


@pytest.fixture(autouse=True)
def _no_slow_look(monkeypatch):
    monkeypatch.setattr(signals, "_SECONDS_BETWEEN_LOOKS", 3600)
    monkeypatch.setattr(signals, "_SECONDS_BETWEEN_SWEEPS", 3600)


@pytest.fixture
def in_background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def waited_for(bus):
    return bus._store.client.zcard(keys.WAITED_FOR)


@pytest.mark.parametrize("options", [{}, {"no_wake": True}, {"delay": "100ms"}])
def test_a_message_ends_a_wait_with_no_worker(any_bus, in_background, options):
    any_bus.add_recipient("ann")
    waiting = in_background(any_bus.wait, "ann", timeout=60)
    until(lambda: waited_for(any_bus))
    sent = any_bus.emit("ann", source="s", event_id="1", **options)
    assert [each.id for each in waiting.result(20)] == [sent.message_id]


def test_a_poll_that_follows_another_writes_nothing_and_is_still_woken(server, bus, in_background):
    def poll(seconds):
        return list(waits.wait_for_unread(bus._store, "ann", seconds, is_poll=True))

    def writes():
        return server.client.info("persistence")["rdb_changes_since_last_save"]

    bus.add_recipient("ann")
    assert poll(0.05) == []
    before, waiting = writes(), in_background(poll, 60)
    until(lambda: server.client.info("clients")["blocked_clients"])
    assert writes() == before
    sent = bus.emit("ann", source="s", event_id="1")
    assert [each.id for each in waiting.result(20)] == [sent.message_id]


def test_an_approval_ends_a_wait_and_so_does_retiring(bus, in_background):
    bus.add_recipient("ann", inbound="ask")
    held = bus.emit("ann", source="s", event_id="1").message_id
    waiting = in_background(bus.wait, "ann", timeout=60)
    until(lambda: waited_for(bus))
    bus.approve(held)
    bus.read(waiting.result(20)[0].id)
    waiting = in_background(bus.wait, "ann", timeout=60)
    until(lambda: waited_for(bus))
    bus.retire("ann")
    with pytest.raises(Refused, match="retired"):
        waiting.result(20)


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_wait_outlasts_the_sockets_time_out_and_a_crash(server, bus, in_background, protocol):
    bus.add_recipient("ann")
    hasty = Bus(redis.Redis.from_url(server.url, socket_timeout=0.4, protocol=protocol))
    waiting = in_background(hasty.wait, "ann", timeout=60)
    until(lambda: server.client.info("commandstats").get("cmdstat_xread", {}).get("calls", 0) > 3)
    server.kill()
    server.start()
    bus.emit("ann", source="s", event_id="1")
    assert waiting.result(20)


def test_nothing_is_signalled_while_nobody_waits(bus, server):
    bus.add_recipient("ann")
    bus.archive(bus.emit("ann", source="s", event_id="1").message_id)
    assert server.client.keys(keys.SIGNALS + "*") == []


def test_a_change_between_the_look_and_the_block_is_not_missed(any_bus):
    any_bus.add_recipient("ann")
    looks = []

    def look():
        looks.append((yield from inbox.messages.steps("ann", ["unread"], limit=9)))
        if len(looks) == 2:
            envelope = validate({"recipient": "ann", "source": "s", "event_id": "1"})
            yield from gate.accept.steps(envelope)
        return looks[-1] or None

    assert any_bus._store.run(signals.until("ann", look, None))
    assert len(looks) == 3


@pytest.mark.parametrize("is_fake", [False, True])
def test_tasks_share_connections_and_one_that_is_cancelled_disturbs_no_other(server, is_fake):
    names = [f"r{number}" for number in range(20 if is_fake else 100)]

    async def main():
        fake = fakeredis.FakeAsyncRedis(server=fakeredis.FakeServer())
        client = fake if is_fake else redis.asyncio.Redis.from_url(server.url)
        async with AsyncBus(client) as bus, client, asyncio.timeout(60):
            tasks = []
            for name in names:
                await bus.add_recipient(name)
                tasks.append(asyncio.create_task(bus.wait(name)))
                while await client.zcard(keys.WAITED_FOR) < len(tasks):
                    pass
            assert server.client.info("clients")["blocked_clients"] <= keys.SIGNAL_STREAMS
            for task in tasks[::2]:
                task.cancel()
            for name, task in zip(names[1::2], tasks[1::2], strict=True):
                await bus.emit(name, source="s", event_id="1")
                assert [each.recipient for each in await task] == [name]
        assert is_fake or len(asyncio.all_tasks()) == 1  # fakeredis has tasks of its own.

    asyncio.run(main())
