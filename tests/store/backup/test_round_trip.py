"""An export, imported, is the bus it came from."""

import os
import pty
from contextlib import suppress

from dingbus import Bus
from dingbus.model import limits
from tests.harness import json_lines, until
from tests.store.backup import checks, sample


def test_a_bus_moves_to_a_new_home_through_a_pipe(user, bus, tmp_path):
    sample.fill(bus)
    export = user("export")
    imported = user("import", "-", "--json", stdin=export.raw, env={"DINGBUS_URL": ""})

    counts = export.lines[-1]["counts"]
    assert imported.json == {
        "outcome": "imported",
        "recipients": len(sample.RECIPIENTS),
        "sources": 5,
        "messages": counts["message"],
        "receipts": counts["message"] + 2,
    }
    assert "created a private Redis" in imported.err
    assert export.raw.isascii()
    assert export.err == ""
    with Bus() as restored:
        checks.assert_holds(restored, export.lines)
        checks.assert_carries_on(restored, export.lines)


def test_a_running_worker_dings_only_what_was_not_delivered(user, bus, export_file, tmp_path):
    user.start_worker()
    user("import", export_file)
    until(lambda: bus.ls("Handler", event_id="retried")[0].delivery == "delivered")

    dings = json_lines(tmp_path / "dings.jsonl")
    assert [ding["event_id"] for ding in dings] == ["in-flight", "queued", "retried"]


def test_an_empty_bus_has_an_export_too(bus, other_bus):
    lines = checks.exported(bus)
    assert [line["type"] for line in lines] == ["dingbus-export", "end"]
    checks.import_lines(other_bus, lines)
    other_bus.add_recipient("first")


def test_many_pages_and_the_largest_body(bus, other_bus):
    bus.add_recipient("busy", exec="true")
    bus.emit_many(
        {"recipient": "busy", "source": f"s{number % 3}", "event_id": str(number)}
        for number in range(1_100)
    )
    body = os.urandom(limits.BODY_BYTES)
    large = sample.emit(bus, "postmaster", "large", body)

    checks.import_lines(other_bus, checks.exported(bus))

    assert other_bus.ls("busy") == bus.ls("busy")
    assert other_bus.read(large).body == body
    line = other_bus._store.client.xrange("dingbus:d:line:busy")
    assert [fields[b"id"].decode() for _, fields in line] == [each.id for each in bus.ls("busy")]


def test_a_full_redis_can_be_exported_and_is_not_changed(server, bus):
    sample.fill(bus)
    server.client.config_set("maxmemory", 1)
    written = server.client.info("persistence")["aof_current_size"]

    assert checks.exported(bus)[-1]["counts"]["message"] > 20
    assert server.client.info("persistence")["aof_current_size"] == written


def test_a_terminal_shows_progress(user, export_file):
    ours, theirs = pty.openpty()
    process = user.start("import", export_file, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk

    assert process.wait() == 0
    assert b"Importing" in shown
    assert b"100%" in shown
