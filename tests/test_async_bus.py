"""`AsyncBus` is `Bus` in an event loop, whose tasks may be cancelled at any point."""

import asyncio
import inspect
import random
import threading

import fakeredis
import pytest
import redis.asyncio

from dingbus import AsyncBus, Bus, InvalidInput, Refused, TryAgain
from dingbus.store.backend.private_server import PrivateServer
from tests.harness import RedisServer

BODY = bytes(range(256))


def public(kind):
    return {name: each for name, each in vars(kind).items() if not name.startswith("_")}


def test_it_has_every_method_of_bus_with_its_arguments():
    def arguments(kind):
        return {name: inspect.signature(each).parameters for name, each in public(kind).items()}

    assert arguments(AsyncBus) == arguments(Bus)


async def use(bus):
    async with bus:
        assert await bus.add_recipient("ann") is None
        waiting = asyncio.create_task(bus.wait("ann", timeout=60))
        sent = await bus.emit("ann", BODY, source="größe", event_id="1", subject="€")
        [message] = await waiting
        assert (message.id, message.body, message.source) == (sent.message_id, BODY, "größe")
        again, refused = await bus.emit_many(
            {"recipient": name, "source": "größe", "event_id": "1", "subject": "€", "body": BODY}
            for name in ("ann", "nobody")
        )
        assert (again.outcome, refused.code) == ("deduplicated", "unknown_recipient")
        assert await bus.pause("ann") is None
        assert (await bus.read(message.id)).state == "read"
        assert [each.id for each in await bus.thread(message.id)] == [message.id]
        assert "ann" in [each["name"] for each in (await bus.status()).recipients]
        with pytest.raises(Refused, match="nobody"):
            await bus.ls("nobody")


@pytest.fixture
def no_threads(monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread started"))


def test_it_works_with_no_thread(server, no_threads):
    asyncio.run(use(AsyncBus(server.url)))


def test_it_creates_and_restarts_the_private_bus_with_no_thread(tmp_path, no_threads):
    private, bus = PrivateServer(tmp_path / "home"), AsyncBus()
    try:
        asyncio.run(use(bus))
        assert private.stop()
        assert len(asyncio.run(bus.ls("ann"))) == 1
    finally:
        private.stop()


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_users_own_client_works_however_it_decodes(server, protocol):
    options = {"protocol": protocol, "decode_responses": True, "encoding": "latin-1"}
    asyncio.run(use(AsyncBus(redis.asyncio.Redis.from_url(server.url, **options))))
    asyncio.run(use(AsyncBus(fakeredis.FakeAsyncRedis(server=fakeredis.FakeServer(), **options))))


def test_a_client_of_the_other_kind_is_refused_with_the_fix():
    with pytest.raises(InvalidInput, match="FakeAsyncRedis"):
        AsyncBus(fakeredis.FakeRedis())
    with pytest.raises(InvalidInput, match="for AsyncBus"):
        Bus(fakeredis.FakeAsyncRedis())


def test_it_outlives_each_event_loop(server, bus):
    bus.add_recipient("ann")
    shared = AsyncBus(server.url)
    outcomes = [asyncio.run(shared.emit("ann", source="s", event_id="1")).outcome for _ in "12"]
    assert outcomes == ["created", "deduplicated"]


def test_cancelled_tasks_lose_nothing_and_get_no_reply_of_anothers(server, bus):
    bus.add_recipient("ann")
    chance, cancelled = random.Random(1), []

    async def emit_until_answered(shared, number):
        while True:
            task = asyncio.create_task(shared.emit("ann", source="s", event_id=str(number)))
            for _ in range(chance.randrange(12)):
                await asyncio.sleep(0)
            if not task.cancel():
                return task.result()
            with pytest.raises(asyncio.CancelledError):
                await task
            cancelled.append(number)
            if cancelled.count(number) == 4:
                return await shared.emit("ann", source="s", event_id=str(number))

    async def main():
        async with AsyncBus(server.url) as shared:
            return await asyncio.gather(*(emit_until_answered(shared, n) for n in range(200)))

    receipts = asyncio.run(main())
    stored = {each.event_id: each.id for each in bus.ls("ann")}
    assert stored == {str(number): each.message_id for number, each in enumerate(receipts)}
    # Only a call that was cancelled after its write leaves a repeat behind.
    assert "deduplicated" in {each.outcome for each in receipts}
    assert len(bus.ls("ann")) == 200


def test_a_client_with_a_time_out_of_its_own_swallows_no_cancellation(server, bus):
    bus.add_recipient("ann")

    async def main():
        async with AsyncBus(redis.asyncio.Redis.from_url(server.url, socket_timeout=5)) as shared:
            for turns in range(30):
                await shared.ls("ann")
                task = asyncio.create_task(shared.wait("ann", timeout=5))
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task

    asyncio.run(main())


def test_thousands_of_tasks_share_a_few_connections():
    async def main(url):
        async with AsyncBus(url) as shared:
            await shared.add_recipient("ann")
            emits = (shared.emit("ann", source="s", event_id=str(n)) for n in range(1_500))
            return {each.outcome for each in await asyncio.gather(*emits)}

    with RedisServer(maxclients=100) as server:
        assert asyncio.run(main(server.url)) == {"created"}


def test_it_spools_while_redis_is_away_and_drains_in_order(server):
    async def main():
        async with AsyncBus(server.url) as shared:
            await shared.add_recipient("ann")
            server.kill()
            with pytest.raises(TryAgain, match="not available"):
                await shared.emit("ann", source="s", event_id="0")
            assert (
                await shared.emit("ann", source="s", event_id="1", spool=True)
            ).outcome == "spooled"
        server.start()
        async with AsyncBus(server.url) as shared:
            await shared.emit("ann", source="s", event_id="2", spool=True)
            return [each.event_id for each in await shared.ls("ann")]

    assert asyncio.run(main()) == ["1", "2"]


def test_emits_of_one_moment_go_as_one_and_each_has_its_own_answer(server, bus):
    bus.add_recipient("ann")
    bus.add_recipient("bob", max_unread=3)
    events = [("ann", str(n % 300), b"") for n in range(400)] + [("ann", "7", b"other")]
    events += [("bob", str(n), b"") for n in range(4)] + [("nobody", "1", b"")]

    async def emit_all():
        async with AsyncBus(server.url) as bus:
            await bus.emit("ann", source="first", event_id="1")
            server.client.config_resetstat()
            emits = [bus.emit(to, body, source="ci", event_id=id) for to, id, body in events]
            return await asyncio.gather(*emits, return_exceptions=True)

    answers = asyncio.run(emit_all())
    assert server.client.info("commandstats")["cmdstat_evalsha"]["calls"] < 20
    stored = {each.event_id: each.id for each in bus.ls("ann", source="ci", limit=500)}
    assert [each.message_id for each in answers[:400]] == [stored[e[1]] for e in events[:400]]
    assert sum(each.outcome == "created" for each in answers[:400]) == len(stored) == 300
    assert [getattr(each, "code", None) for each in answers[400:]] == [
        "conflict", None, None, None, "inbox_full", "unknown_recipient"
    ]  # fmt: skip
