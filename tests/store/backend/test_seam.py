"""Operations know no connection, so every kind of client and driver gives the same results."""

import re
from collections import Counter
from pathlib import Path

import fakeredis
import pytest
import redis
import redis.asyncio

import dingbus.store
from dingbus import Bus, InvalidInput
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
