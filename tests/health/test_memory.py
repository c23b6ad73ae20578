from dataclasses import replace
from importlib.metadata import version

from dingbus.health import memory, snapshot
from dingbus.store import keys
from dingbus.store.maintenance import retention
from tests.harness import until
from tests.staging import beat, fill


def findings(bus, check):
    return [each for each in bus.status().findings if each.check == check]


def test_a_warning_comes_first_and_names_the_inboxes_with_most_bytes(bus, server):
    for name, count, size in (("many", 300, 10), ("heavy", 4, 3_000_000), ("empty", 0, 0)):
        bus.add_recipient(name)
        fill(bus, name, count, body=b"x" * size)
    assert (findings(bus, "memory"), bus.status().memory["limit"]) == ([], None)
    for share, outcome in ((0.82, "warning"), (0.96, "fault")):
        limit = round(bus.status().memory["used"] / share)
        server.client.config_set("maxmemory", limit)
        [found] = findings(bus, "memory")
        assert (found.outcome, bus.status().memory["limit"]) == (outcome, limit)
        assert "inboxes: heavy (about 12.0 MB), many (about" in found.message
        assert "empty" not in found.message
        assert found.command.startswith("dingbus purge heavy ")


def test_without_maxmemory_the_machine_is_the_limit(bus):
    taken = snapshot.take(bus._store)
    filling = replace(taken.server, used_memory=taken.server.machine_memory * 6 // 10)
    [found] = memory.full_redis(replace(taken, server=filling))
    assert found.outcome == "warning"
    assert "has no maxmemory" in found.message


def test_retention_that_does_not_move_is_a_fault(bus, monkeypatch):
    monkeypatch.setattr(memory, "_SECONDS_OVERDUE", 0.001)
    bus.add_recipient("ann")
    fill(bus, "ann", 1_500)
    bus.retire("ann")
    bus.restore("ann")
    bus.add_recipient("ann", retain="1ms")
    [found] = findings(bus, "retention")
    assert (found.outcome, found.command) == ("fault", "dingbus up --detach")
    beat(bus, "worker", "here")
    assert [each.outcome for each in findings(bus, "retention")] == ["warning"]
    bus._store.client.zrem(keys.RETAINING, "ann")
    assert [each.outcome for each in findings(bus, "retention")] == ["fault"]
    bus.add_recipient("ann", retain="2ms")
    retention.finish(bus._store)
    assert findings(bus, "retention") == []


def test_a_worker_deletes_by_itself_and_status_shows_memory_and_versions(user, bus, server):
    user("recipient", "add", "ann", "--exec", "true", "--auto-archive", "--retain", "1s")
    fill(bus, "ann", 3)
    user.start_worker()
    until(lambda: not server.client.exists(keys.STATES))  # Any command would help it.
    status = user("status", "--json").json
    assert [each["version"] for each in status["hosts"]] == [version("dingbus")]
    assert status["memory"]["used"] > 0
    assert "Redis uses" in user("status").out


def test_purge_takes_the_read_only_when_asked(user, bus):
    read, archived, unread = fill(bus, "postmaster", 3)
    bus.read(read)
    bus.archive(archived)
    assert "--older-than" in user("purge", "postmaster", status=2).err
    assert bus.purge("postmaster", older_than="1h", read=True) == 0
    assert bus.purge("postmaster", older_than=0) == 1
    assert user("purge", "postmaster", "--read").out == "purged 1 message\n"
    assert [each.id for each in bus.ls(all=True)] == [unread]
