import json

import pytest
import redis

from dingbus import Bus, InvalidInput, TryAgain
from dingbus.runtime import commands
from dingbus.store.backend.store import Store
from tests.harness import ReplicatedRedis, User, free_port, self_signed
from tests.replicated.helpers import emit


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://u:secret@a:26379",
        "redis+sentinel://u:secret@a:26379/",
        "redis+sentinel://u:secret@a:26379,,b/bus",
        "redis+sentinel://u:secret@a:99999/bus",
        "redis+sentinel://u:secret@a/bus/db1",
        "redis+sentinel://u:secret/more@a/bus",
        "redis+sentinel://u:secret@a/bus?ssl_ca_certs=/c",
        "redis+sentinel://a/bus?sentinel_password=a&secret=b",
        "sentinel://u:secret@a/bus",
    ],
)
def test_a_broken_url_is_refused_without_its_password(url):
    with pytest.raises(InvalidInput, match="Sentinel URL") as caught:
        Bus(url)
    assert "secret" not in caught.value.message


def test_a_url_gives_each_server_and_sentinel_its_own():
    typed = "rediss+sentinel://u:p%40@A,[::1]:7/my-bus/3?sentinel_password=s+%26&ssl_ca_certs=/c"
    url = Store(typed).replication.url
    assert url.address == "a:26379,[::1]:7/my-bus"
    assert url.of_server("h:1") == "rediss://u:p%40@h:1/3?ssl_ca_certs=%2Fc"
    assert url.of_sentinel("h:2", url.sentinel_login) == "rediss://:s%2B%26@h:2?ssl_ca_certs=%2Fc"


def test_a_client_of_redis_pys_sentinel_is_warned_that_it_has_no_rule(caplog):
    Bus(redis.Sentinel([("127.0.0.1", free_port())]).master_for("bus"))
    assert "a failover can lose events" in caplog.text


def test_with_no_sentinel_the_caller_tries_again_or_spools():
    bus = Bus(f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{free_port()}/bus")
    with pytest.raises(TryAgain, match="No sentinel is available"):
        emit(bus, 1)
    assert emit(bus, 1, spool=True).outcome == "spooled"


def test_the_sentinels_may_have_a_password_of_their_own_or_none(servers, bus, monkeypatch):
    def allow(*rules):
        for each in servers.sentinels:
            each.client.execute_command("ACL", "SETUSER", "default", "reset", "on", "+@all", *rules)

    url = f"{servers.url}/2"
    allow(">of-the-sentinels")
    with Bus(f"{url}?sentinel_password=of-the-sentinels") as other:
        other.add_recipient("bob")
        monkeypatch.setenv("COPY", "of-the-sentinels")
        monkeypatch.setenv("IN_A_URL", "redis+sentinel://a/bus?sentinel_password=of-the-sentinels")
        assert not {"COPY", "IN_A_URL"} & set(commands.environment(other._store, {}))
    assert "db2" in servers.primary.client.info("keyspace")
    with pytest.raises(InvalidInput, match=r"sentinel at .* refused the login"):
        Bus(f"{url}?sentinel_password=wrong").ls("bob")
    allow("nopass")
    assert Bus(url).ls("bob") == []

    with pytest.raises(InvalidInput, match="names no primary for other"):
        Bus(servers.url.replace("/dingbus", "/other")).ls("ann")
    place = servers.url.partition("@")[0] + "@" + servers.primary.address
    with pytest.raises(InvalidInput, match="must list sentinels"):
        Bus(f"{place}/dingbus").ls("ann")


def test_a_password_given_as_an_option_is_kept_from_commands(server, monkeypatch):
    server.client.config_set("requirepass", "of-the-server")
    url = f"{server.url}{'&' if '?' in server.url else '?'}password=of-the-server"
    monkeypatch.setenv("ADMIN_URL", url)
    monkeypatch.setenv("OTHER", "postgres://db?password=of-the-server-next-door")
    with Bus(url) as bus:
        assert {"ADMIN_URL", "OTHER"} & set(commands.environment(bus._store, {})) == {"OTHER"}


def test_a_worker_and_a_hook_follow_a_failover_over_tls(tmp_path):
    certificates = self_signed(tmp_path / "tls", "IP:127.0.0.1")
    with ReplicatedRedis(certificates) as servers, User(tmp_path) as user:
        user.env |= {"DINGBUS_URL": servers.url, "DINGBUS_CLIENT_URL": servers.url_of("client")}
        user("recipient", "add", "ann", "--exec", "true")
        connected = user("connect", "claude", "--as", "agent", "--json").json
        hooks = json.loads((tmp_path / connected["settings"]).read_text())["hooks"]
        user.start_worker()
        servers.primary.kill()
        with Bus(servers.url_of("client")) as bus:
            assert emit(bus, 1, wait=60).delivery == "delivered"
            bus.emit("agent", "after the failover", source="test", event_id="1")
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(tmp_path)}
        command = hooks["UserPromptSubmit"][0]["hooks"][0]["command"]
        unset = {"DINGBUS_URL": "", "DINGBUS_CLIENT_URL": ""}
        told = user("-c", command, program="sh", stdin=json.dumps(event), env=unset)
        assert "after the failover" in told.out
