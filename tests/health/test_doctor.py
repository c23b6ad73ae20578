"""`doctor` finds each fault, and the fix that it gives does clear it."""

import shlex
from dataclasses import replace

import pytest

from dingbus.health import doctor
from dingbus.spool.backlog import backlog
from dingbus.store import keys
from dingbus.store.backend import server as store_server
from tests.harness import until
from tests.staging import beat


def faults(user, status=1):
    findings = user("doctor", "--json", status=status).lines
    return {each["check"]: each for each in findings if each["outcome"] == "fault"}


def test_a_healthy_bus_passes_and_shows_what_was_checked(user, bus):
    bus.add_recipient("janitor", exec="true")
    bus.emit("janitor", source="cron", event_id="1")
    beat(bus, "worker", "here")

    lines = user("doctor").out.splitlines()
    assert lines[-1] == "No trouble."
    assert len([line for line in lines if line.startswith("ok ")]) >= 8


@pytest.mark.parametrize(
    ("setting", "value", "check", "says"),
    [
        ("maxmemory-policy", "allkeys-lru", "eviction", "may drop messages"),
        ("appendfsync", "everysec", "fsync", "can lose 2 seconds"),
        ("appendonly", "no", "fsync", "since its last snapshot"),
    ],
)
def test_an_unsafe_setting_is_a_fault(user, bus, server, setting, value, check, says):
    server.client.config_set(setting, value)
    [(found, fault)] = faults(user).items()
    assert (found, says in fault["message"]) == (check, True)

    server.client.execute_command(*fault["command"].split())
    assert {finding.outcome for finding in doctor.examine(bus._store)} == {"ok"}


def test_a_full_redis_can_still_be_examined(user, bus, server):
    bus.add_recipient("janitor")
    server.client.config_set("maxmemory", 1000)
    assert "dingbus purge" in faults(user)["memory"]["command"]


def test_a_user_who_may_not_read_the_settings_gets_a_warning(user, server):
    server.client.execute_command("ACL", "SETUSER", "default", "-config")
    [fsync] = [each for each in user("doctor", "--json").lines if each["check"] == "fsync"]
    assert fsync["outcome"] == "warning"


def test_an_old_redis_is_a_fault(bus, monkeypatch):
    old = replace(store_server.describe(bus._store), version=(6, 2, 14))
    monkeypatch.setattr(store_server, "describe", lambda store: old)
    version = next(doctor.examine(bus._store))
    assert (version.outcome, version.message) == ("fault", "This is Redis 6.2.14.")
    assert "7.0 or newer" in version.fix


def test_a_dead_host_is_a_fault_only_while_something_depends_on_it(user, bus):
    bus.add_recipient("janitor", exec="true", host="dev3")
    beat(bus, "worker", "dev3", lifetime=0)
    shown = user("doctor", status=1).out
    assert "No worker has run on dev3" in shown
    assert "dingbus up --detach" in shown

    beat(bus, "worker", "dev4")
    bus.add_recipient("janitor", host="dev4")
    assert faults(user, status=0) == {}


def test_a_wrong_clock_is_a_fault(user, bus):
    beat(bus, "worker", "fast", skew=3600)
    beat(bus, "worker", "right")
    beat(bus, "worker", "gone", skew=3600, lifetime=0)
    [clock] = [each for each in user("doctor", "--json", status=1).lines if "host" in each]
    assert (clock["check"], clock["host"]) == ("clock", "fast")
    assert "ahead of" in clock["message"]


def test_stranded_mail_and_a_full_inbox_are_faults(user, bus):
    bus.add_recipient("janitor", alert_after="1ms", max_unread=1)
    bus.emit("janitor", source="cron", event_id="1")
    user("recipient", "pause", "janitor")

    found = faults(user)
    assert found["stranded"]["command"] == "dingbus recipient resume janitor"
    assert found["room"]["command"] == "dingbus recipient add janitor --max-unread 2"


def test_a_failed_ding_shows_its_error_and_the_retry_that_clears_it(user, bus):
    handler = r"test -e mended || { printf 'no \033[2Jdisk' >&2; exit 1; }"
    bus.add_recipient("janitor", exec=handler, max_attempts=1)
    user.start_worker()
    failed = bus.emit("janitor", source="cron", event_id="1", wait="60s").message_id

    fault = faults(user)["dings"]
    assert r"no \x1b[2Jdisk" in fault["message"]

    (user.folder / "mended").touch()
    user(*shlex.split(fault["command"])[1:])
    until(lambda: bus.trace(failed).message.delivery == "delivered")
    assert faults(user, status=0) == {}


def test_late_and_parked_sources_are_faults(user, bus, server):
    bus.add_recipient("janitor")
    bus.add_source("tick", to="janitor", every="1h", since="2020-01-01")
    bus.add_source("it's a tail", to="janitor", follow=True, command="false")
    server.client.hset(keys.SOURCE_STATE + "it's a tail", "parked", 1)
    beat(bus, "worker", "here")

    findings = user("doctor", "--json", status=1).lines
    commands = {each.get("source", each["check"]): each.get("command") for each in findings}
    assert commands["scheduler"] == commands["tick"] == "dingbus scheduler"
    assert shlex.split(commands["it's a tail"]) == ["dingbus", "source", "resume", "it's a tail"]
    assert "Source tick is late" in user("status").out


def test_what_is_stuck_on_a_disk_is_a_fault_only_while_its_host_lives(user, bus):
    stuck = {**backlog(user.home), "refused": 2, "errors": ["ci/a.json is not JSON."]}
    beat(bus, "ingress", "edge", details=stuck)
    shown = user("doctor", status=1).out
    assert "edge keeps 2 events that the gate refused" in shown
    assert "On edge: ci/a.json is not JSON." in shown

    beat(bus, "ingress", "edge", details=stuck, lifetime=1, ago=600)
    assert "The ingress on edge fell silent 10m ago" in user("doctor").out


def test_with_redis_away_it_says_so(user, server):
    server.kill()
    assert user("doctor", "--json", status=75).json["error"] == "redis_away"


def test_a_worker_refuses_a_redis_that_may_evict_unless_told_to(user, server):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    for command in ("worker", "up"):
        assert "--allow-eviction" in user(command, status=2).err
    assert user.start_worker("--allow-eviction").poll() is None
