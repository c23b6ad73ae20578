"""dingbus.toml: `check`, `apply`, and `up`."""

import socket
import sys
from pathlib import Path

import pytest
import urllib3

from dingbus import InvalidInput, Refused, manifest
from dingbus.manifest import references
from dingbus.manifest.reconcile import Plan
from dingbus.store.recipients import recipients
from dingbus.store.sources import declarations, sources
from dingbus.store.stats import heartbeats
from tests.harness import free_port, until
from tests.scheduler.helpers import EPOCHAL, bodies, owing, status

JANITOR = """
[recipients."dev3.janitor"]
exec = "true"
supervisor = "ops"
"""
NIGHTLY = """
[sources."systemd:nightly"]
to = "dev3.janitor"
cron = "0 6 * * *"
tz = "Europe/Berlin"
catch_up = "all"
since = 2020-01-01
"""
HOOK = """
[routes.hook]
to = "ops"
secret_env = "HOOK_SECRET"
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="dingbus.toml"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def apply(store, path, **options):
    plan, made = Plan(store, path, **options), []
    plan.refuse_retired()
    plan.carry_out(lambda change: made.append((change.outcome, change.name)))
    return made


def test_check_names_every_mistake_in_one_pass_without_a_bus(newcomer, write):
    write("""
        [recipients.janitor]
        timeot = "5s"
        [recipients.ops]
        [recipients.OPS]
        [recipients.dev3.builder]
        [sources.a]
        to = "janitro"
        cron = "0 25 * * *"
        tz = "Mars/Olympus"
        [sources."b:c"]
        to = ["janitor", "nobody"]
        cron = "0 0 31 4 *"
        comand = "true"
        [sources.d]
        to = "janitor"
        every = "1h"
        event_id = "{date}"
        timeout = "soon"
        [routes.ci]
        kind = "gitea"
        [[routes.ci.rules]]
        to = "janitr"
        [tokens.bot]
        [source.e]
    """)
    refused = newcomer("check", "--json", status=2)
    assert sorted(each["key"] for each in refused.json["mistakes"]) == [
        "recipients.OPS",
        "recipients.dev3.builder",
        "recipients.janitor.timeot",
        "routes.ci.kind",
        "routes.ci.rules.0.to",
        "source",
        'sources."b:c".comand',
        'sources."b:c".cron',
        'sources."b:c".to',
        "sources.a.cron",
        "sources.a.to",
        "sources.a.tz",
        "sources.d.event_id",
        "sources.d.timeout",
        "tokens.bot.secret_env",
    ]
    for hint in ("mean timeout?", "mean janitor?", "mean sources?", "never fires", "needs quotes"):
        assert hint in refused.err
    newcomer("apply", status=2)
    newcomer("up", "--detach", status=2)
    write(JANITOR + NIGHTLY)
    assert "would be created" in newcomer("apply", "--dry-run").out
    assert not newcomer.home.exists()


def test_a_route_and_a_supervisor_may_name_recipients_on_the_bus(write):
    _, warnings = references.check(write(JANITOR + NIGHTLY + HOOK))
    keys = [warning.split(":")[0] for warning in warnings]
    assert keys == ['recipients."dev3.janitor".supervisor', "routes.hook.to"]


def test_a_file_as_people_save_it_reads_the_same(write):
    clean = manifest.load(write(JANITOR + NIGHTLY))
    text = (JANITOR + NIGHTLY).replace("\n", "  \r\n\r\n").replace("sources", "Sources")
    text = text.replace('catch_up = "all"', 'Catch-Up = "ALL"').replace("Berlin", "berlin")
    assert (
        manifest.load(write("\ufeff" + text.replace("2020-01-01", '"2020-01-01 00:00"'))) == clean
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (JANITOR.encode("utf-16"), "not UTF-8"),
        ("[sources\n", "not valid TOML.*line 1"),
        ("a = " + "[" * 5_000, "not valid TOML"),
        ("[[sources]]", "sources: must be tables"),
        ("[sources]\nx = 1", "sources.x: must be a table"),
        ('[sources."mail:x"]\nto = 5\nevery = "1h"', "must not begin with"),
        ('[recipients."a\\u001b"]', r"a\\u001b.* is not a name"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_refused_with_its_cause(write, content, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        manifest.load(write(content))


def test_dir_is_relative_to_the_file(write, tmp_path):
    loaded = manifest.load(write('[recipients.a]\ndir = "work"'))
    assert Path(loaded.recipients["a"].dir) == tmp_path.resolve() / "work"


def test_apply_shows_what_it_changes_and_changes_nothing_the_second_time(user, server, bus, write):
    def writes():
        return server.client.info("persistence")["rdb_changes_since_last_save"]

    write(JANITOR + NIGHTLY + HOOK)
    before = writes()
    assert len(user("apply", "--dry-run", "--json").lines) == 2
    assert writes() == before
    assert user("apply").out == "created: recipient dev3.janitor\ncreated: source systemd:nightly\n"
    before = writes()
    assert user("apply").out == "nothing to change\n"
    assert writes() == before

    write(JANITOR.replace('exec = "true"', "") + NIGHTLY.replace("0 6", "0 7"))
    assert [each["changes"] for each in user("apply", "--json").lines] == [
        {"exec": {"from": "true", "to": None}},
        {"cron": {"from": "0 6 * * *", "to": "0 7 * * *"}},
    ]


def test_apply_undoes_drift_but_keeps_hosts_and_pauses(bus, store, write):
    path = write(JANITOR + NIGHTLY)
    apply(store, path)
    bus.add_recipient("dev3.janitor", timeout="5s", host="there")
    recipients.set_status(store, "dev3.janitor", "paused")
    declarations.set_paused(store, "systemd:nightly", True)
    assert apply(store, path) == [("changed", "dev3.janitor")]
    janitor = recipients.get(store, "dev3.janitor")
    assert (janitor.timeout, janitor.host, janitor.status) == (30, "there", "paused")
    assert status(bus, "systemd:nightly").state == "paused"


def test_apply_does_not_cut_a_connected_agent_off(bus, store, write, tmp_path):
    path = write("[recipients.agent]")
    apply(store, path)
    bus.add_recipient("agent", claude=True, dir=str(tmp_path))
    assert apply(store, path) == []
    apply(store, write('[recipients.agent]\nexec = "true"'))
    assert recipients.get(store, "agent").transport == "exec"


def test_prune_touches_only_what_that_file_declared(user, bus, store, write, monkeypatch):
    path = write(JANITOR + NIGHTLY)
    apply(store, path)
    apply(store, write('[recipients.other]\n[sources.other]\nto = "ops"\nevery = "1h"', "b.toml"))
    bus.add_source("by-hand", to="ops", every="1h")
    message = bus.emit("dev3.janitor", "kept", source="x", event_id="1")

    write(NIGHTLY)
    with pytest.raises(InvalidInput, match=r"there is no recipient dev3\.janitor"):
        apply(store, path, prune=True)
    write("")
    assert "--prune" in user("apply").err
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("DINGBUS_HOST", "there")
        assert apply(store, path, prune=True) == []
    assert [
        (each["outcome"], each["name"]) for each in user("apply", "--prune", "--json").lines
    ] == [
        ("removed", "systemd:nightly"),
        ("retired", "dev3.janitor"),
    ]
    assert [each.name for each in sources.declared(store)] == ["by-hand", "other"]
    assert [each.status for each in recipients.declared(store)] == ["retired", "active", "active"]
    assert bus.read(message.message_id).body == b"kept"
    assert apply(store, path, prune=True) == []


def test_pruning_a_supervisor_leaves_a_file_that_still_applies(bus, store, write):
    apply(store, write(f"[recipients.ops]\n{JANITOR}"))
    path = write(JANITOR)
    assert apply(store, path, prune=True) == [("retired", "ops")]
    assert apply(store, path, prune=True) == []
    assert "ops is not a live recipient" in Plan(store, path).warnings[0]


def test_changing_a_source_by_hand_says_that_its_file_will_undo_it(bus, store, write, caplog):
    apply(store, write('[sources.s]\nto = "ops"\nevery = "1h"'))
    bus.add_source("s", to="ops", every="2h")
    assert "dingbus.toml. Change it there too" in caplog.text


def test_a_retired_recipient_stops_apply_but_not_up(user, bus, store, write):
    path = write(JANITOR)
    apply(store, path)
    recipients.retire(store, "dev3.janitor")
    with pytest.raises(Refused, match="recipient restore"):
        apply(store, path)
    assert "retired" in user("up", "--detach", "--concurrency", 1).err
    assert recipients.get(store, "dev3.janitor").status == "retired"


def test_up_applies_the_file_serves_its_routes_and_hides_their_secrets(user, bus, store, write):
    write(f"""{HOOK}
        [sources.spy]
        to = "ops"
        every = "{EPOCHAL}"
        since = {owing(1)}
        command = "echo ${{HOOK_SECRET-hidden}}"
    """)
    port = free_port()
    user("up", "--detach", "--concurrency", 1, "--port", port, env={"HOOK_SECRET": "s3cret" * 4})
    assert urllib3.request("GET", f"http://127.0.0.1:{port}/-/healthy", retries=False).status == 200
    roles = {each.role: each for each in heartbeats.everyone(store)}
    assert {"worker", "scheduler", "ingress"} <= roles.keys()
    assert until(lambda: bodies(bus, "ops")) == [b"hidden\n"]
    user("down")
    assert all(each.alive_until < store.now() for each in heartbeats.everyone(store))


def test_up_fails_clearly_when_serve_refuses_to_start(user, bus, write):
    write(HOOK)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = ("--detach", "--concurrency", 1, "--port", port)
        refused = user("up", *flags, env={"HOOK_SECRET": "s3cret" * 4}, status=2)
    assert str(port) in refused.err
    assert user("down", "--json").json["roles"] is False


def test_a_worker_drains_the_spool_and_reports_what_is_left(user, bus, store):
    bus.add_recipient("full", max_unread=1)
    bus.emit("full", source="x", event_id="0")
    away = {"DINGBUS_URL": f"unix://{user.folder}/nowhere"}
    user("emit", "ops", "full", "--source", "x", "--event-id", 1, "--spool", env=away)
    user.start_worker()
    until(lambda: bus.ls("ops"))
    until(lambda: any(each.details.get("spooled") == 1 for each in heartbeats.everyone(store)))


def test_add_source_does_not_load_rq(user, bus):
    script = """if True:
        import sys, dingbus
        dingbus.Bus().add_source("s", to="ops", cron="@daily")
        print({"rq", "rq_scheduler", "jinja2"} & sys.modules.keys())
    """
    assert user("-c", script, program=sys.executable).out == "set()\n"
