"""A Redis that runs and refuses: everybody names the cause and its fix, and the roles go on."""

import re
import socket

import pytest
import redis

from dingbus import Bus, InvalidInput
from dingbus.errors import RedisAway
from dingbus.store.backend import failures
from dingbus.store.backend.redis_py import failure_of
from dingbus.store.backend.store import Store
from tests.harness import RedisServer, free_port, until

EVENT = ["emit", "ops", "--source", "ci", "--event-id", "1", "--json"]


@pytest.fixture(autouse=True)
def _recipient(bus):
    bus.add_recipient("ops", exec="true")


def demote(server):
    server.client.replicaof("127.0.0.1", free_port())


def lose_the_primary(server):
    server.client.config_set("replica-serve-stale-data", "no")
    demote(server)


def demand_a_replica(server):
    server.client.config_set("min-replicas-to-write", 1)


def fail_to_save(server):
    (server.folder / "dump.rdb").mkdir()
    server.client.config_set("save", "3600 1")
    server.client.bgsave()
    until(lambda: server.client.info()["rdb_last_bgsave_status"] == "err")


def run_an_endless_script(server):
    server.client.config_set("busy-reply-threshold", 10)
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(str(server.socket))
        stranger.sendall(b'EVAL "while true do end" 0\r\n')
        with pytest.raises(redis.ResponseError, match="BUSY"):
            until(lambda: not server.client.ping())


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (demote, "is a replica"),
        (lose_the_primary, "is a replica"),
        (demand_a_replica, "min-replicas-to-write"),
        (fail_to_save, "cannot write to its disk"),
        (run_an_endless_script, "held by a script"),
    ],
)
def test_doctor_and_emit_name_the_cause_and_a_fix_that_works(user, server, harm, cause):
    harm(server)
    [fault] = [each for each in user("doctor", "--json", status=1).lines if each["outcome"] != "ok"]
    refusal = user(*EVENT, status=75).json["message"]
    assert cause in fault["message"]
    assert cause in refusal
    assert "doctor" not in fault["fix"] + refusal

    if command := re.search("`(.*?)`", fault["fix"]):
        server.client.execute_command(*command[1].split())
        until(lambda: user(*EVENT, status=None).status == 0)


def test_a_replica_that_takes_writes_is_a_fault_and_up_refuses_it(user, server):
    server.client.config_set("replica-read-only", "no")
    demote(server)
    assert "replica" in user("doctor", status=1).out
    assert "is a replica" in user("up", status=75).err


def test_a_missing_right_is_named(user, server):
    server.client.execute_command("ACL", "SETUSER", "default", "-evalsha")
    assert "evalsha" in user("doctor", status=3).err


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (redis.BusyLoadingError("Redis is loading the dataset in memory"), "still loading"),
        (redis.ConnectionError("max number of clients reached"), "maxclients"),
        (redis.ConnectionError("Connection not ready"), "maxclients"),
    ],
)
def test_a_server_that_cannot_serve_yet_is_named(failure, cause):
    error = failures.explain(failure_of(failure), "hub:6379")
    assert isinstance(error, RedisAway)
    assert cause in error.message


def test_after_a_failover_all_follow_the_address_to_the_new_primary(newcomer, server):
    address = server.folder / "primary"
    address.symlink_to(server.socket)
    with RedisServer() as promoted, Bus(promoted.url) as new, Bus(f"unix://{address}") as producer:
        new.add_recipient("ops", exec="true")
        new.add_source("tick", to="ops", every="1s")
        roles = newcomer.start("up", "--concurrency", 1, env={"DINGBUS_URL": f"unix://{address}"})
        until(lambda: "ready" in roles.log.read_text())
        producer.emit("ops", source="ci", event_id="before", wait="60s")

        address.unlink()
        address.symlink_to(promoted.socket)
        demote(server)

        producer.emit("ops", source="ci", event_id="after")
        until(lambda: {m.source for m in new.ls("ops") if m.attempts} == {"ci", "tick"})
        roles.terminate()
        roles.wait()


@pytest.mark.parametrize(
    ("url", "database"),
    [
        *((f"redis://hub/{path}", 0) for path in ("db1", "db=1", "one", "1x", "1&tls=1", "#db=1")),
        ("rediss://admin:hunter2@hub:6380/db1", 0),
        ("redis://hub?db=", 0),
        ("redis://hub/1/2", 12),
        ("redis://hub/1?db=2", 2),
        ("unix:///run/redis.sock?db=1&db=2", 1),
    ],
)
def test_a_url_with_an_unclear_database_is_refused_and_told_where_its_data_is(url, database):
    with pytest.raises(InvalidInput, match=f"is in database {database}:") as refusal:
        Store.open(url)
    assert "hunter2" not in refusal.value.message
    assert "password" not in refusal.value.message


def test_a_bad_url_is_blamed_on_the_place_that_holds_it(user):
    user.home.mkdir(exist_ok=True)
    (user.home / "url").write_text("redis://hub/db1")
    assert f"{user.home / 'url'}: " in user("status", env={"DINGBUS_URL": ""}, status=2).err
    said = user("status", env={"DINGBUS_URL": "redis://hub/-1"}, status=2).err
    assert "DINGBUS_URL: The Redis URL is not valid" in said
    client = {"DINGBUS_CLIENT_URL": "redis://hub/db1"}
    said = user("connect", "claude", "--as", "ada", env=client, status=2).err
    assert "DINGBUS_CLIENT_URL: " in said
    assert not (user.folder / ".claude").exists()


@pytest.mark.parametrize("ending", ["/3", "/3/", "/03", "?db=3", "/?db=3", "/3?db=3"])
def test_a_plain_database_number_is_taken(ending):
    assert Store.open(f"redis://hub{ending}").client.get_connection_kwargs()["db"] == 3
