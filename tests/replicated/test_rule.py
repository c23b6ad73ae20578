"""Nothing is told that a failover could take back."""

import pytest
import urllib3

from dingbus import Bus, Refused, TryAgain
from dingbus.store.backend.replicated.rule import Unconfirmed
from dingbus.store.backend.replicated.sentinels import PATIENT_SECONDS
from harness.user import start_web
from tests.harness import until
from tests.replicated.helpers import emit, hasty, stored


def refused(call, *arguments, **options):
    with pytest.raises(TryAgain) as caught:
        call(*arguments, **options)
    assert caught.value.code == "not_replicated"
    return caught.value.message


def test_what_no_replica_has_makes_no_receipt_no_result_and_no_ding(servers, user, bus):
    user("recipient", "add", "ann", "--exec", "echo $DINGBUS_MESSAGE_ID >> seen")
    user.start_worker()
    first, seen = emit(bus, "first", wait=30), user.folder / "seen"
    # So that only the rule stands in the way.
    primary = servers.primary
    primary.client.config_set("min-replicas-to-write", 0)
    for replica in servers.replicas:
        replica.kill()
    alone = Bus(f"redis://{servers.url.split('//')[1].split('@')[0]}@{primary.address}")
    unsafe = emit(alone, "unsafe")

    refused(emit, hasty(servers.url), "unsafe")
    refused(emit, hasty(servers.url), "new")
    refused(hasty(servers.url).ls, "ann")
    refused(hasty(servers.url).trace, unsafe.message_id)
    alone.done(first.message_id, "unsafe too")
    refused(hasty(servers.url).result, first.message_id, timeout=0)
    assert emit(hasty(servers.url), "spooled", spool=True).outcome == "spooled"
    assert seen.read_text().split() == [first.message_id]

    servers.mend()
    until(lambda: "spooled" in stored(bus))
    until(lambda: set(seen.read_text().split()) == set(stored(bus).values()))
    assert stored(bus)["unsafe"] == unsafe.message_id


def test_a_primary_with_a_rival_that_no_sentinel_has_announced_promises_nothing(servers, bus):
    emit(bus, 1)
    rival = servers.replicas[0]
    rival.client.replicaof("NO", "ONE")  # As a sentinel does, just before it freezes.
    assert "both act as the primary" in refused(emit, hasty(servers.url), 2)
    rival.client.replicaof(*servers.primary.address.split(":"))
    until(lambda: emit(bus, 2))

    # While every replica confirms, a client that knows the primary needs no sentinel.
    servers.mend()
    for sentinel in servers.sentinels[1:]:
        sentinel.kill()
    emit(bus, 3)
    rival.kill()
    assert "too few sentinels" in refused(emit, hasty(servers.url), 4)


def test_without_most_sentinels_a_replica_that_was_missing_is_waited_for_again(servers, bus):
    servers.replicas[0].kill()
    emit(bus, 1)
    rule = bus._store.replication._rule
    assert rule.request()[-1][:2] == ("WAIT", 1)
    for sentinel in servers.sentinels[1:]:
        sentinel.kill()
    with pytest.raises(Unconfirmed, match="too few sentinels"):
        bus._store.run(rule.judge(1))
    assert rule.request()[-1][:2] == ("WAIT", 2)


def test_no_request_waits_patiently_for_frozen_sentinels_while_all_is_well(servers, bus):
    emit(bus, 1)
    for sentinel in servers.sentinels[1:]:
        sentinel.freeze()
    store = bus._store
    store.close()
    store._connections.clear()

    def is_looked_up():
        emit(bus, 1)
        return store.replication.sentinels._failed

    until(is_looked_up)
    frozen = [peer for peer in store._connections if servers.sentinels[2].address in peer.url]
    assert frozen
    assert all(peer.timeout < PATIENT_SECONDS for peer in frozen)


def test_a_sentinel_that_has_missed_a_failover_holds_up_nothing(servers, bus):
    deposed, cut_off = servers.primary, servers.sentinels[2].client
    # It can no longer hear the other sentinels or log in to a server, but still answers clients.
    cut_off.execute_command("ACL", "SETUSER", "admin", "-publish")
    cut_off.sentinel_remove("dingbus")
    cut_off.sentinel_monitor("dingbus", *deposed.address.split(":"), 2)
    deposed.kill()
    assert until(lambda: emit(bus, 1), timeout=30).outcome == "created"
    assert bus.status().replication["sentinels"][2]["primary"] == deposed.address


def test_a_user_who_may_not_wait_is_told_what_to_grant(servers, bus):
    for right in ("-wait", "-publish", "resetchannels"):
        grant = ("+wait", "+publish", "&dingbus:barrier")
        servers.primary.client.execute_command("ACL", "SETUSER", "client", *grant, right)
        with pytest.raises(Refused, match=r"\+wait \+publish &dingbus:barrier"):
            emit(Bus(servers.url_of("client")), 1)


def test_a_full_bus_still_answers_a_replay_and_can_be_emptied(servers, bus):
    first = emit(bus, 1)
    servers.primary.client.config_set("maxmemory", 1)
    assert emit(bus, 1).message_id == first.message_id
    with pytest.raises(TryAgain, match="out of memory"):
        emit(bus, 2)
    bus.archive(first.message_id)
    assert bus.purge("ann", older_than=0) == 1
    assert not stored(bus)


def test_every_report_shows_the_servers_and_what_could_still_lose_an_event(servers, user, bus):
    def troubles(status):
        found = user("doctor", "--json", status=status).lines
        return " ".join(f"{f['outcome']}: {f['message']}" for f in found if f["outcome"] != "ok")

    assert not troubles(0)
    shown = user("status", "--json").json["replication"]
    assert [each["state"] for each in shown["servers"]] == ["primary", "replica", "replica"]
    assert shown["servers"][1]["lag_bytes"] >= 0
    assert {each["primary"] for each in shown["sentinels"]} == {servers.primary.address}
    assert shown["quorum"] == 2

    one, other = servers.replicas
    one.client.config_set("appendfsync", "everysec", "replica-priority", 1)
    other.client.config_set("appendonly", "no", "maxmemory-policy", "allkeys-lru")
    servers.primary.client.config_set("min-replicas-to-write", 2)
    for sentinel in servers.sentinels:
        settings = ("quorum", 3, "down-after-milliseconds", 30_000)
        sentinel.client.execute_command("SENTINEL", "SET", "dingbus", *settings)
    user.env["DINGBUS_URL"] = servers.url.replace(f",{servers.sentinels[2].address}", "")
    found = troubles(1)
    user.env["DINGBUS_URL"] = servers.url
    for words in (
        f"appendfsync is everysec at {one.address}",
        f"appendonly is off at {other.address}",
        f"maxmemory-policy is allkeys-lru at {other.address}",
        "replica-priority is 100 at",
        "min-replicas-to-write is 2",
        "The URL names 2 of 3 sentinels",
        "A failover needs every sentinel",
        "The sentinels wait 30s",
    ):
        assert f"warning: {words}" in found

    for node in (one, other, servers.sentinels[2]):
        node.kill()
    screen = user("status").out
    assert f"{one.address}  down" in screen
    assert "2 of 3 sentinels answer, and a failover needs 3" in screen
    web = start_web(user)
    page, metrics = (urllib3.request("GET", web + path).data.decode() for path in ("/", "/metrics"))
    assert "Too few replicas follow the primary" in page
    assert "no quorum" in page
    assert f'dingbus_server_state{{server="{one.address}",state="down"}} 1' in metrics
    assert "dingbus_replicas_in_step 0" in metrics
    others = ("replica_lag_bytes", "replica_lag_seconds", "sentinels_up", "sentinels_quorum")
    assert [name for name in others if f"# TYPE dingbus_{name} " not in metrics] == []
    assert 'dingbus_faults{check="replicas"} 3' in metrics
    assert "fault: Too few replicas" in troubles(1)
