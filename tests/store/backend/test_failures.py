import pytest

from dingbus import TryAgain
from dingbus.store import keys
from dingbus.store.delivery import delivery
from tests.harness import RedisServer, free_port

EVENT = ["emit", "ann", "--source", "ci", "--event-id", "last", "--json"]


def test_redis_away_is_temporary_and_shows_no_password(newcomer):
    url = f"redis://admin:hunter2@127.0.0.1:{free_port()}"
    refused = newcomer(*EVENT, env={"DINGBUS_URL": url}, status=75)
    assert refused.json["error"] == "redis_away"
    assert "hunter2" not in refused.out + refused.err


def test_a_wrong_password_is_not_temporary(newcomer):
    with RedisServer(requirepass="right") as server:
        url = server.url.replace("unix://", "unix://:wrong@")
        refused = newcomer(*EVENT, env={"DINGBUS_URL": url}, status=2)
    assert refused.json["error"] == "redis_login_refused"


def test_the_url_file_serves_a_timer_with_no_environment(newcomer, server, bus):
    bus.add_recipient("ann")
    newcomer.home.mkdir()
    (newcomer.home / "url").write_text(f"\ufeff{server.url}\r\n\r\n")
    assert newcomer(*EVENT).json["outcome"] == "created"


def test_a_newer_format_is_refused(user, server):
    server.client.set(keys.FORMAT, "99")
    assert user(*EVENT, status=2).json["error"] == "format_too_new"


def test_a_cluster_is_refused(newcomer):
    with RedisServer(**{"cluster-enabled": "yes", "cluster-port": free_port()}) as server:
        refused = newcomer("recipient", "add", "ann", env={"DINGBUS_URL": server.url}, status=2)
    assert "Cluster" in refused.err


def test_a_full_redis_refuses_cleanly_and_purge_frees_it(user, bus, server):
    bus.add_recipient("ann", exec="true")
    body = b"x" * 500_000
    stored = [bus.emit("ann", body, source="ci", event_id=str(n)) for n in range(20)]
    server.client.config_set("maxmemory", server.client.info()["used_memory"] - 4_000_000)
    keys_before = server.client.dbsize()

    assert user(*EVENT, status=75).json["error"] == "redis_full"
    [refusal] = bus.emit_many([{"recipient": "ann", "source": "ci", "event_id": "last"}])
    assert isinstance(refusal, TryAgain)
    assert server.client.dbsize() == keys_before
    assert bus.emit("ann", body, source="ci", event_id="0").outcome == "deduplicated"

    [lease] = delivery.cycle(bus._store, "here", room=1).leases
    report = delivery.Report(lease, delivered=[stored[0].message_id])
    delivery.cycle(bus._store, "here", room=0, reports=[report])
    assert bus.read(stored[0].message_id).delivery == "delivered"
    user("archive", *(each.message_id for each in stored))
    with pytest.raises(TryAgain):
        bus.emit("ann", source="ci", event_id="last")

    assert user("purge", "ann", "--older-than", "0s", "--json").json["purged"] == 20
    assert user(*EVENT).json["outcome"] == "created"


def test_an_unknown_option_in_the_url_is_named(user, server):
    refused = user("ls", "ann", "--json", status=2, env={"DINGBUS_URL": f"{server.url}?tls=1"})
    assert refused.json["error"] == "invalid_url"


def test_words_in_the_address_do_not_make_an_outage_final(newcomer):
    url = f"unix://{newcomer.folder}/cluster"
    assert newcomer(*EVENT, env={"DINGBUS_URL": url}, status=75).json["error"] == "redis_away"
