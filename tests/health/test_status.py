"""`status` shows the whole bus on one screen."""

from dingbus.health import snapshot
from dingbus.model.envelope import validate
from dingbus.spool.backlog import backlog
from dingbus.spool.spool import Spool
from tests.staging import beat


def rows(result):
    return {line.split()[0]: line.split()[1:] for line in result.out.splitlines() if line}


def test_it_shows_hosts_inboxes_and_trouble(user, bus):
    bus.add_recipient("janitor", exec="true", host="dev3")
    bus.add_recipient("builder", exec="true", host="ci", inbound="ask")
    bus.add_recipient("closed", claude=True)
    beat(bus, "worker", "dev3")
    beat(bus, "scheduler", "dev3")
    for name in ("janitor", "janitor", "builder"):
        bus.emit(name, source="cron", event_id=str(len(bus.ls(name))))

    result = user("status")
    shown = rows(result)
    assert shown["dev3"][:4] == ["up", "1", "1", "-"]
    assert shown["ci"][:2] == ["never", "seen"]
    assert shown["janitor"][:3] == ["dev3", "yes", "2"]
    assert shown["builder"][:5] == ["ci", "no", "worker", "0", "1"]
    assert shown["closed"][:2] == ["here", "no"]
    assert shown["postmaster"][1:3] == ["pulls", "1"]  # The alert for what is held.
    assert "No worker has run on ci yet" in result.out

    document = user("status", "--json").json
    janitor = next(each for each in document["recipients"] if each["name"] == "janitor")
    assert (janitor["unread"], janitor["listening"]) == (2, True)
    assert janitor["oldest_waiting_at"] == bus.ls("janitor")[0].to_json()["created_at"]
    found = [(each["check"], each.get("host")) for each in document["troubles"]]
    assert found == [("workers", "ci"), ("alerts", None)]


def test_many_recipients_still_fit_a_screen_with_the_longest_wait_first(user, bus):
    for number in range(100):
        bus.add_recipient(f"agent{number}")
    bus.emit("agent99", source="cron", event_id="1")

    lines = user("status").out.splitlines()
    assert len(lines) < 30
    assert max(map(len, lines)) <= 80
    assert next(line for line in lines if line.startswith("agent")).startswith("agent99")


def test_a_host_that_nothing_depends_on_is_forgotten_after_a_day(bus):
    beat(bus, "worker", "lately", lifetime=0, ago=3600)
    beat(bus, "worker", "long-ago", lifetime=0, ago=90_000)
    hosts = snapshot.take(bus._store).hosts
    assert {name: host.state for name, host in hosts.items()} == {"lately": "down"}


def test_it_shows_other_hosts_backlogs_and_this_ones_even_with_nothing_running(user, bus):
    bus.add_recipient("janitor")
    beat(bus, "ingress", "edge", details={**backlog(user.home), "spooled": 12, "dropped": 3})
    envelope = validate({"recipient": "janitor", "source": "cron", "event_id": "1"})
    Spool(user.home).put([envelope], "Redis was away")

    result = user("status")
    assert rows(result)["edge"][-3:-1] == ["12", "spooled"]
    assert "3 in drop folder" in result.out
    assert "Nothing takes what waits on here: 1 spooled." in result.out


def test_it_needs_no_right_to_inspect_the_server(user, bus, server):
    bus.add_recipient("janitor")
    server.client.execute_command("ACL", "SETUSER", "default", "-info", "-config")
    assert "janitor" in rows(user("status"))


def test_its_work_in_redis_does_not_grow_with_the_messages(bus, server):
    def commands_after_emitting(numbers):
        bus.emit_many({"recipient": "a", "source": "s", "event_id": str(n)} for n in numbers)
        snapshot.take(bus._store)
        server.client.config_resetstat()
        snapshot.take(bus._store)
        return server.client.info()["total_commands_processed"]

    bus.add_recipient("a")
    assert commands_after_emitting(range(10)) == commands_after_emitting(range(10, 3000))
