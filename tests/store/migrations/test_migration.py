"""What the release stored opens whole, whatever happens on the way."""

import json
import shutil
import subprocess

import pytest

from dingbus import Refused
from dingbus.store import keys
from tests.deploy.shipped import ShippedRedis
from tests.harness import User, json_lines, until
from tests.store.backup import checks

EVERY_STATE = "from dingbus import Bus; from tests.backup import sample; sample.fill(Bus())"
BACKLOG = 20_000


def python(someone, program):
    return someone("-c", program, program="python").out


def emit_backlog(someone, count=BACKLOG):
    someone("recipient", "add", "bulk", "--max-unread", 10**6)
    lines = (
        json.dumps({"event_id": n, "source": f"ci:{n % 5000 // 100 or n}"}) for n in range(count)
    )
    return someone("emit", "bulk", "--batch", "--json", stdin="\n".join(lines)).lines


def format_of(server):
    return server.client.get(keys.FORMAT).decode()


def test_a_store_with_every_state_opens_whole(old, user, server, bus):
    python(old, EVERY_STATE)
    lines = old("export").lines
    assert "upgraded the bus to format 2" in user("export").err
    checks.assert_holds(bus, lines)
    assert checks.exported(bus)[-1]["counts"] == lines[-1]["counts"]
    checks.assert_carries_on(bus, lines)

    ids = {line["event_id"]: line["id"] for line in checks.of_type(lines, "message")}
    for withheld in ("held", "declined"):
        with pytest.raises(Refused, match="withheld"):
            bus.read(ids[withheld])
    assert bus.read(ids["approved"]).text == "about approved"
    assert bus.next("claude", invocation="another") == []
    for old_key in ("messages", "troubles", "sources:*", "from:*"):
        assert server.client.keys(keys.DATA + old_key) == []


def test_the_releases_export_imports(old, user, server, bus):
    python(old, EVERY_STATE)
    exported = old("export")
    server.client.flushall()
    user("import", "-", stdin=exported.raw)
    checks.assert_holds(bus, exported.lines)
    checks.assert_carries_on(bus, exported.lines)
    [held] = [each for each in bus.ls("careful") if each.state == "held"]
    assert user("read", held.id, "--json", status=3).json["error"] == "message_held"


def test_an_approval_that_the_release_had_trimmed_away_counts(old, bus):
    message_id = python(
        old,
        "from dingbus import Bus; from tests.staging import ding; bus = Bus()\n"
        "bus.add_recipient('ann', exec='true', inbound='ask', max_attempts=1000)\n"
        "sent = bus.emit('ann', 'text', source='s', event_id='1').message_id; bus.approve(sent)\n"
        "for _ in range(60): ding(bus, 'ann', error='x' * 400)\n"
        "print(sent)",
    ).strip()
    old("read", message_id, status=3)
    assert bus.read(message_id).text == "text"


def test_a_failure_that_was_read_under_the_release_is_found(old, bus):
    message_id = python(
        old,
        "from dingbus import Bus; from tests.staging import ding; bus = Bus()\n"
        "bus.add_recipient('ann', exec='true', max_attempts=1)\n"
        "sent = bus.emit('ann', source='s', event_id='1').message_id\n"
        "ding(bus, 'ann', error='no'); bus.read(sent); print(sent)",
    ).strip()
    assert [each.id for each in bus.ls(failed=True)] == [message_id]


def test_a_bus_with_no_declaration_is_migrated_too(old, bus):
    sent = old("emit", "postmaster", "--source=s", "--event-id=1", "--json").json
    assert [each.id for each in bus.ls("postmaster")] == [sent["message_id"]]


def test_it_survives_kills_and_two_of_itself(old, user, server, bus):
    receipts = emit_backlog(old)
    for victim in ("command", "redis", "command"):
        left = server.client.hlen(keys.FORMAT_1_MESSAGES)
        process = user.start("recipient", "ls")
        until(lambda left=left: server.client.hlen(keys.FORMAT_1_MESSAGES) < left, pause=0)
        if victim == "redis":
            server.kill()
        process.kill()
        process.wait()
        if victim == "redis":
            server.start()
    assert format_of(server) == keys.MIGRATING_TO_2
    assert old("ls", "bulk", "--json", status=2).json["error"] == "format_too_new"

    both = [user.start("recipient", "ls") for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    assert f"of {BACKLOG:,} messages" in "".join(each.log.read_text() for each in both)
    assert [each.id for each in bus.ls("bulk")] == [each["message_id"] for each in receipts]
    for source in ("ci:7", "ci:5007", "ci:49"):
        expected = [each["message_id"] for each in receipts if each["source"] == source]
        assert [each.id for each in bus.ls("bulk", source=source)] == expected != []


def test_a_full_redis_is_migrated(old, server, bus):
    emit_backlog(old, 500)
    server.client.config_set("maxmemory", 1)
    assert len(bus.ls("bulk")) == 500


def test_the_private_servers_files_are_copied_first(release, newcomer, tmp_path):
    with release.user(tmp_path) as before:
        before("recipient", "add", "ann")
        before("emit", "ann", "--source=s", "--event-id=1")
    copy = newcomer.home / "redis-format-1"
    assert str(copy) in newcomer("ls", "ann").err
    assert newcomer("ls", "ann").err == ""

    # The way back that docs/upgrading.md describes.
    newcomer("down")
    shutil.rmtree(newcomer.home / "redis")
    copy.rename(newcomer.home / "redis")
    with release.user(tmp_path) as again:
        assert again("ls", "ann", "--json").json["event_id"] == "1"


def test_a_client_under_the_releases_acl_waits_and_spools(release, tmp_path):
    with (
        ShippedRedis(root=release.source) as server,
        release.user(tmp_path, DINGBUS_URL=server.url_of("admin")) as before,
        User(tmp_path, DINGBUS_URL=server.url_of("client")) as client,
        User(tmp_path, DINGBUS_URL=server.url_of("admin")) as admin,
    ):
        before("recipient", "add", "ann")
        before("recipient", "add", "bob", "--inbound=ask")
        emit = ("emit", "ann", "--source=s", "--event-id=1", "--json")
        assert client(*emit, status=75).json["error"] == "upgrade_pending"
        assert client(*emit, "--spool").json["outcome"] == "spooled"
        assert before("ls", "ann").status == 0

        admin.start_worker()
        [message] = until(lambda: client("ls", "ann", "--json", status=None).lines)
        mail = client("send", "bob", "--as=ann", "--json").json["message_id"]
        client("approve", mail)
        client("next", "bob", "--invocation=1")
        client("retry", "--failed", "ann")
        client("archive", message["id"], mail)
        assert client("purge", "ann", "--older-than=0s", "--json").json["purged"] == 1
        client("status")


def test_the_releases_spool_files_drain_in_order(release, old, user, bus, tmp_path):
    old("recipient", "add", "ann")
    away = {"DINGBUS_URL": f"unix://{tmp_path}/nothing"}
    for someone, number in ((old, 1), (old, 2), (user, 3)):
        someone("emit", "ann", "--source=s", f"--event-id={number}", "--spool", env=away)
    user.start_worker()
    until(lambda: [each.event_id for each in bus.ls("ann")] == ["1", "2", "3"])


def test_the_releases_hooks_go_on_working(old, user, tmp_path):
    old("connect", "claude", "--as", "ada")
    old("emit", "ada", "--source=s", "--event-id=1", "--body=from before")
    [settings] = (tmp_path / ".claude").glob("settings*.json")
    [group] = json.loads(settings.read_text())["hooks"]["UserPromptSubmit"]
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(tmp_path)}
    answer = subprocess.run(
        ["sh", "-c", group["hooks"][0]["command"]],
        input=json.dumps({**prompt, "prompt": "hello"}),
        cwd=tmp_path,
        env=user.env,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "upgraded the bus" in answer.stderr
    assert "from before" in answer.stdout


def test_the_releases_roles_fail_loudly_and_harm_nothing(old, user, bus, tmp_path):
    old("recipient", "add", "ann", "--exec", "cat >> dings.jsonl")
    old("recipient", "add", "clock")
    old("source", "add", "tick", "--to=clock", "--every=1s", "--subject=now", "--catch-up=all")
    roles = [old.start_worker(), old.start("scheduler")]
    old("emit", "ann", "--source=s", "--event-id=0", "--wait=60s")
    until(lambda: old("ls", "clock", "--json").lines)

    ticks = len(bus.ls("clock"))
    for role in roles:
        until(lambda role=role: "Upgrade dingbus" in role.log.read_text())
    assert "Upgrade dingbus" in old("emit", "ann", "--source=s", "--event-id=x", status=2).err

    # The job that the release made is the one that delivers.
    user.start_worker()
    user.start("scheduler")
    for number in range(1, 4):
        assert bus.emit("ann", source="s", event_id=str(number), wait=60).delivery == "delivered"
    assert [each["event_id"] for each in json_lines(tmp_path / "dings.jsonl")] == list("0123")
    until(lambda: len(bus.ls("clock")) > ticks + 2)
    assert {each["outcome"] for each in user("source", "history", "tick", "--json").lines} <= {
        "on_time", "caught_up",
    }  # fmt: skip
