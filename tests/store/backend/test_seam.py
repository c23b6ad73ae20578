"""Operations know no connection, so every kind of client and driver gives the same results."""

import asyncio
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import fakeredis
import pytest
import redis
import redis.asyncio

import dingbus.store
from dingbus import Bus, InvalidInput
from dingbus.model.envelope import validate
from dingbus.store.backend import exchanges
from dingbus.store.backend.redis_py import translated
from dingbus.store.backend.steps import Local, Pause
from dingbus.store.gate import gate
from dingbus.store.inbox import changes, waits
from dingbus.store.recipients import recipients
from dingbus.store.stats import stats
from tests.harness import RedisServer, free_port

STORE = Path(dingbus.store.__file__).parent
BODY = bytes(range(256))


def use(bus):
    bus.add_recipient("ann")
    sent = bus.emit("ann", BODY, source="größe", event_id="1", subject="€")
    [message] = bus.wait("ann")
    assert (message.id, message.body, message.source) == (sent.message_id, BODY, "größe")
    assert [each.id for each in bus.ls("ann", event_id="1")] == [message.id]
    assert [each.id for each in bus.thread(message.id)] == [message.id]
    assert stats.traffic(bus._store).totals == {"accepted": 1}


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("options", [{}, {"decode_responses": True, "encoding": "latin-1"}])
def test_a_users_own_client_works_however_it_decodes(server, protocol, options):
    use(Bus(redis.Redis.from_url(server.url, protocol=protocol, **options)))
    use(Bus(fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=protocol, **options)))


@pytest.mark.parametrize("login", [":p%40ss@", "default:p%40ss@"])
@pytest.mark.parametrize("ending", ["/3", "/3?socket_timeout=5"])
def test_a_url_means_the_same_on_a_plain_socket_and_through_redis_py(login, ending):
    port = free_port()
    with RedisServer(port=port, bind="127.0.0.1", requirepass="p@ss") as server:
        use(Bus(f"redis://{login}127.0.0.1:{port}{ending}"))
        keyspace = redis.Redis.from_url(server.url, password="p@ss").info("keyspace")
        assert list(keyspace) == ["db3"]
        for wrong in ("", ":wrong@"):
            with pytest.raises(InvalidInput, match="refused the login"):
                Bus(f"redis://{wrong}127.0.0.1:{port}{ending}").ls("ann")


async def drive(steps, client):
    """All that a driver for asyncio needs."""
    server = SimpleNamespace(address="here", private=None, is_fake=False)

    async def perform(request):
        if isinstance(request, exchanges.Exchange):
            with translated():
                pipeline = client.pipeline(transaction=False)
                pipeline.response_callbacks = {}
                for words in request.commands:
                    pipeline.execute_command(*words)
                return await pipeline.execute()
        if isinstance(request, Pause):
            return await asyncio.sleep(request.seconds)
        if isinstance(request, Local):
            return await asyncio.to_thread(request.work, server)
        return await drive(exchanges.carry_out(request, server), client)

    go_on, reply = steps.send, None
    while True:
        try:
            request = go_on(reply)
        except StopIteration as done:
            return done.value
        try:
            go_on, reply = steps.send, await perform(request)
        except Exception as error:
            go_on, reply = steps.throw, error


def test_the_same_operations_run_on_asyncio(server):
    async def main():
        async with redis.asyncio.Redis.from_url(server.url, protocol=2) as client:
            await drive(recipients.add.steps("ann", {}), client)
            envelope = validate({"recipient": "ann", "source": "s", "event_id": "1", "body": BODY})
            [unread], _ = await asyncio.gather(
                drive(waits.wait_for_unread.steps("ann", 60), client),
                drive(gate.accept.steps(envelope), client),
            )
            return await drive(changes.change.steps("read", unread.id), client)

    read = asyncio.run(main())
    assert (read.state, read.body) == ("read", BODY)


def test_each_script_is_run_by_one_function_beside_it():
    texts = {path: path.read_text() for path in STORE.rglob("*.lua")}
    included = set(re.findall(r"(?m)^--include (\S+)$", "\n".join(texts.values())))
    names = {f"{path.parent.name}/{path.stem}" for path in texts if path.parent.name != "lua"}
    callers = Counter(
        (name, path.parent.name)
        for path in STORE.parent.rglob("*.py")
        for name in re.findall(r'"(\w+/\w+)"', path.read_text())
        if name in names
    )
    assert callers == {(name, name.partition("/")[0]): 1 for name in names - included}
