"""An import that stops half-way blocks the bus, and running it again gives the whole."""

import io

import pytest

from dingbus import Bus, TryAgain
from dingbus.store.backend import scripts
from dingbus.store.backup.export import export
from dingbus.store.backup.reader import read
from dingbus.store.backup.restore import restore
from tests.harness import json_lines
from tests.proxy import relay
from tests.store.backup import checks, sample


def start_importing(bus, export_file, then):
    """Import up to the receipts, by when messages are written, and call `then`."""

    def entries():
        receipts = 0
        for entry in read(io.BytesIO(export_file.read_bytes())):
            receipts += entry.type == "receipt"
            if receipts == 2:
                then()
            yield entry

    restore(bus._store, entries())


def interrupt():
    raise KeyboardInterrupt


def test_the_bus_is_blocked_until_the_import_is_run_again(user, server, bus, export_file):
    def cut_before_the_last_steps(data, forward):
        return None if scripts.load("backup/import_finish").sha.encode() in data else forward(data)

    with relay(server, cut_before_the_last_steps) as url:
        cut = user("import", export_file, status=75, env={"DINGBUS_URL": url})
    assert "stays blocked" in cut.err
    server.kill()
    server.start()

    emit = ("emit", "ops", "--source", "ci", "--event-id", "purged")
    for command in (emit, ("export",), ("recipient", "add", "new")):
        assert user(*command, "--json", status=75).json["error"] == "import_unfinished"

    user("import", export_file)
    checks.assert_holds(bus, json_lines(export_file))
    checks.assert_carries_on(bus, json_lines(export_file))


def test_another_export_can_replace_an_unfinished_one(server, bus, other_bus, export_file):
    with pytest.raises(KeyboardInterrupt):
        start_importing(bus, export_file, then=interrupt)
    other_bus.add_recipient("only")

    checks.import_lines(bus, checks.exported(other_bus))

    assert server.client.keys("dingbus:d:*") == [b"dingbus:d:line:only"]


def test_of_two_imports_at_once_the_later_wins_whole(bus, export_file):
    lines = json_lines(export_file)
    with pytest.raises(TryAgain) as refused:
        start_importing(bus, export_file, then=lambda: checks.import_lines(bus, lines))
    assert refused.value.code == "import_replaced"
    checks.assert_carries_on(bus, lines)


def test_every_reply_may_be_lost_once(server, bus, export_file):
    answered = set()

    def lose_first_replies(data, forward):
        reply = forward(data)
        last_line = data.rsplit(b"\r\n", 2)[-2], len(data)
        if b"EVAL" not in data[:20] or reply.startswith(b"-NOSCRIPT") or last_line in answered:
            return reply
        answered.add(last_line)
        return None

    for name in ("begin", "clear", "commands", "messages", "finish"):
        server.client.script_load(scripts.load(f"backup/import_{name}").text)
    lines = json_lines(export_file)
    with relay(server, lose_first_replies) as url, Bus(url) as unlucky:
        checks.import_lines(unlucky, lines)

    assert len(answered) >= 6
    checks.assert_holds(bus, lines)
    checks.assert_carries_on(bus, lines)


def test_an_import_that_fills_redis_can_be_run_again(server, bus, export_file):
    with pytest.raises(TryAgain, match="Raise its maxmemory"):
        start_importing(bus, export_file, then=lambda: server.client.config_set("maxmemory", 1))
    server.client.config_set("maxmemory", 0)
    checks.import_lines(bus, json_lines(export_file))
    checks.assert_holds(bus, json_lines(export_file))


def test_an_export_across_a_restart_gets_no_end(server, bus):
    sample.fill(bus)
    lines = export(bus._store)
    next(line for line in lines if line.type == "receipt")
    server.kill()
    server.start()
    with pytest.raises(TryAgain, match="restarted"):
        list(lines)
