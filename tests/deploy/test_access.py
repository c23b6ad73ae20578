"""What the two shipped Redis users can and cannot do."""

import os
import subprocess

import pytest
import redis

from dingbus import Bus, Refused
from dingbus.store import keys
from dingbus.store.backend.private_server import DURABLE_SETTINGS
from dingbus.store.delivery import delivery
from tests.deploy.shipped import PASSWORD_SETTINGS, PASSWORDS, START, ShippedRedis
from tests.harness import json_lines, until
from tests.ingress.helpers import Ingress
from tests.store.expectations.helpers import alerts, expect, reach_deadline

JOB = "rq:job:" + delivery.standing_job_id("here")


@pytest.fixture
def bus(shipped):
    with Bus(shipped.url_of("admin")) as opened:
        yield opened


def test_the_shipped_settings_are_the_durable_ones(shipped):
    assert shipped.connect("admin").config_get(*DURABLE_SETTINGS) == DURABLE_SETTINGS


def test_the_shipped_server_keeps_everything_through_a_kill(bus, shipped):
    bus.add_recipient("ann", exec="true")
    with Bus(shipped.url_of("client")) as client:
        client.emit("ann", "kept", source="s", event_id="1")
    before = everything_in(shipped)
    shipped.kill()
    shipped.start()
    assert until(lambda: everything_in(shipped)).keys() == before.keys()
    [message] = bus.ls("ann")
    assert bus.read(message.id).text == "kept"


def test_a_default_user_without_rights_is_reported(admin, shipped):
    shipped.connect("admin").execute_command("ACL", "SETUSER", "default", "reset")
    fix = "ACL SETUSER default allkeys allcommands"
    assert fix in admin("doctor", status=1).out
    assert fix in admin.start_worker().log.read_text()
    shipped.connect("admin").execute_command(*fix.split())
    assert fix not in admin("doctor", status=None).out


def test_a_client_can_emit_send_read_and_archive(bus, client):
    bus.add_recipient("ann")
    bus.add_recipient("bob")
    event = client("emit", "ann", "--source", "s", "--event-id", 1, "--body", "one", "--json").json
    mail = client("send", "ann", "--as", "bob", "--body", "two", "--json").json
    ids = [event["message_id"], mail["message_id"]]
    assert [each["body"] for each in client("read", *ids, "--json").lines] == ["one", "two"]
    client("archive", *ids)
    assert [each.id for each in bus.ls("ann", archive=True)] == ids


def test_a_client_can_serve_subscribe_and_unsubscribe(bus, client):
    bus.add_recipient("ann")
    ingress = Ingress(client, '[routes.in]\nsubscribers = "ann"')
    subscribe = ("subscribe", "in", "--as", "ann", "--where", "true", "--json")
    client("unsubscribe", client(*subscribe).json["id"])
    client(*subscribe, "--until", "true")
    assert ingress.event("/in", "last").outcomes == ["created"]
    assert client("subscriptions", "--json").lines == []
    assert "warning" not in ingress.log.lower()


def test_a_client_can_do_all_else_that_an_inbox_needs(bus, shipped):
    bus.add_recipient("ann", inbound="ask")
    bus.add_recipient("bob")
    with Bus(shipped.url_of("client")) as client:
        asked, declined = (client.send("ann", text, sender="bob").message_id for text in "ab")
        client.approve(asked)
        client.decline(declined)
        assert [each.id for each in client.next("ann", invocation="1")] == [asked]
        assert client.retry(asked).state == "unread"
        answer = client.reply(asked, "c", sender="ann").message_id
        assert client.done(asked, "c").result.at == client.result(asked).at
        assert {each.kind for each in client.wait("bob")} == {"mail", "alert"}
        assert [each.id for each in client.thread(asked)] == [asked, answer]
        assert client.withdraw(answer).state == client.trace(answer).message.state == "withdrawn"
        for event_id in "12":
            client.emit("bob", source="s", event_id=event_id, supersede="k", expires="1h")
        assert client.ls("bob", all=True, event_id="1")[0].state == "superseded"
        assert client.purge("bob", older_than=0) == 2
        read = client.emit("bob", source="s", event_id="3", group="g").message_id
        assert client.extend(client.next("bob", invocation="2")[-1].id).id == read
        assert client.release(client.read(read).id).state == "unread"
        client.archive(asked)
        assert client.wait("ann", timeout=0.01) == []
    # A denial inside a pcall would be silent.
    assert shipped.connect("admin").acl_log() == []


def test_a_client_can_see_how_the_bus_is_doing(bus, client):
    bus.add_recipient("ann")
    bus.add_source("hourly", to="ann", every="1h", command="true")
    assert "ann" in client("status").out
    assert "worker" in client("doctor", status=1).out
    assert '"hourly"' in client("export").out


def test_a_client_rings_the_doorbell(bus, shipped):
    bus.add_recipient("ann", exec="true")
    with Bus(shipped.url_of("client")) as client:
        client.emit("ann", source="s", event_id="1")
    assert shipped.connect("admin").llen(keys.DOORBELL + "here") == 1


@pytest.mark.parametrize(
    "command",
    [
        ["recipient", "add", "new", "--exec", "true"],
        ["recipient", "add", "ann", "--exec", "false"],
        ["recipient", "retire", "ann"],
        ["source", "add", "new", "--to", "ann", "--every", "1h"],
        ["source", "remove", "hourly"],
        ["apply"],
    ],
    ids=" ".join,
)
def test_a_client_cannot_declare(bus, client, shipped, command):
    bus.add_recipient("ann", exec="true")
    bus.add_source("hourly", to="ann", every="1h", command="true")
    (client.folder / "dingbus.toml").write_text('recipients.new.exec = "true"')
    before = everything_in(shipped)
    refusal = client(*command, "--json", status=3).json
    assert refusal["error"] == "not_permitted"
    assert "admin" in refusal["message"]
    assert everything_in(shipped) == before


def everything_in(server):
    admin = server.connect("admin")
    return {key: admin.dump(key) for key in admin.scan_iter()}


@pytest.fixture(scope="module")
def stocked():
    with ShippedRedis() as server, Bus(server.url_of("admin")) as bus:
        bus.add_recipient("ann", exec="true")
        server.connect("admin").hset(JOB, "data", "a job")
        server.connect("client").hset(keys.DATA + "mine", "data", "not a job")
        yield server


@pytest.mark.parametrize(
    "command",
    [
        f"HSET {keys.RECIPIENTS} ann changed",
        f"DEL {keys.RECIPIENTS}",
        f"SET {keys.FORMAT} 2",
        f"PEXPIRE {keys.RECIPIENTS} 1",
        f"RENAME {keys.DATA}mine {keys.RECIPIENTS}",
        f"HSET {JOB} data changed",
        f"DEL {JOB}",
        "HSET rq:job:new data new",
        f"COPY {keys.DATA}mine rq:job:new",
        "RPUSH rq:queue:default new",
        f"LPOP {keys.DOORBELL}here",
        "ZADD rq:scheduler:scheduled_jobs 0 new",
        "PUBLISH rq:pubsub:worker stop",
        "CONFIG SET appendfsync no",
        "CONFIG GET *",
        "ACL SETUSER client +@all",
        "REPLICAOF NO ONE",
        "FLUSHALL",
        "FLUSHDB",
        "SWAPDB 0 1",
        "SCRIPT FLUSH",
        "FUNCTION FLUSH",
        "CLIENT PAUSE 1",
        "SHUTDOWN",
    ],
)
def test_redis_denies_a_client(stocked, command):
    before, client = everything_in(stocked), stocked.connect("client")
    with pytest.raises(redis.exceptions.NoPermissionError):
        client.execute_command(*command.split())
    with pytest.raises(redis.ResponseError, match=r"The user executing|ACL|not allowed from"):
        client.eval("return redis.call(unpack(ARGV))", 0, *command.split())
    assert everything_in(stocked) == before


@pytest.mark.parametrize(
    "login",
    ["", "default:not-the-password@", "client:not-the-password@", "nobody:not-the-password@"],
)
def test_a_bad_login_is_named_without_its_password(client, shipped, login):
    refused = client(
        "ls", "ann", "--json", env={"DINGBUS_URL": f"unix://{login}{shipped.socket}"}, status=2
    )
    assert refused.json["error"] == "redis_login_refused"
    assert "not-the-password" not in refused.out + refused.err


def test_a_worker_refuses_to_run_as_a_client(client):
    worker = client.start("worker")
    assert worker.wait(60) == 3
    assert "admin" in worker.log.read_text()


def test_a_handler_acts_as_the_client(bus, admin, shipped, tmp_path):
    handler = """env > env
        dingbus recipient pause ann --json > said
        dingbus archive $DINGBUS_MESSAGE_ID"""
    bus.add_recipient("ann", exec=handler)
    admin.start_worker(env={"DINGBUS_CLIENT_URL": shipped.url_of("client"), **PASSWORD_SETTINGS})
    bus.emit("ann", source="s", event_id="1")
    until(lambda: bus.ls("ann", archive=True))
    assert json_lines(tmp_path / "said")[0]["error"] == "not_permitted"
    assert PASSWORDS["admin"] not in (tmp_path / "env").read_text()


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("", "at least 16"),
        ("short", "at least 16"),
        ("long enough, with spaces", "only letters"),
        ("long-enough-with-an-@", "only letters"),
        (PASSWORDS["admin"], "other than the admin's"),
    ],
)
def test_redis_does_not_start_with_an_unfit_password(tmp_path, password, cause):
    env = {**os.environ, **PASSWORD_SETTINGS, "DINGBUS_CLIENT_PASSWORD": password}
    done = subprocess.run(
        ["sh", START, "--port", "0"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_client_judges_expectations_and_cannot_remove_one(shipped):
    with Bus(shipped.url_of("admin")) as admin, Bus(shipped.url_of("client")) as client:
        admin.add_recipient("ops")
        expect(admin)
        reach_deadline(admin)
        assert alerts(client) == ["backup is overdue: never emitted"]
        with pytest.raises(Refused, match="admin's URL"):
            client.remove_expectation("backup")
        assert [each.state for each in client.expectations()] == ["overdue"]
