"""What an earlier version wrote must still open. Mend the code, never the files in frozen/."""

import shutil

import pytest

from dingbus import Bus
from dingbus.model.message import GONE, WAITING
from dingbus.model.recipient import TRANSPORTS
from dingbus.store import keys
from dingbus.store.backup.entries import VERSION
from tests.harness import RedisServer, json_lines
from tests.store.backup import checks
from tests.store.backup.freeze import FROZEN

each_format = pytest.mark.parametrize("folder", sorted(FROZEN.iterdir()), ids=lambda f: f.name)


@each_format
def test_the_store_opens(folder):
    lines = json_lines(folder / "export.jsonl")
    server = RedisServer()
    shutil.copyfile(folder / "store.aof", server.folder / "appendonly.aof")
    with server, Bus(server.url) as bus:
        checks.assert_holds(bus, lines)
        assert checks.exported(bus)[-1]["counts"] == lines[-1]["counts"]
        # Its DING in flight was leased by the clock of the day on which it was frozen.
        server.client.zadd(keys.DUE + "here", {"handler": 0}, xx=True)
        checks.assert_carries_on(bus, lines)


@each_format
def test_the_export_imports(user, bus, folder):
    user("import", folder / "export.jsonl")
    checks.assert_holds(bus, lines := json_lines(folder / "export.jsonl"))
    checks.assert_carries_on(bus, lines)


def test_the_present_format_is_frozen_with_one_of_everything():
    lines = json_lines(FROZEN / f"format-{keys.FORMAT_VERSION}-export-{VERSION}" / "export.jsonl")
    messages = checks.of_type(lines, "message")
    recipients = [line["declaration"] for line in checks.of_type(lines, "recipient")]
    sources = [line["declaration"] for line in checks.of_type(lines, "source")]

    assert {each["state"] for each in messages} == {*WAITING, "read", "archived", *GONE}
    assert {each["delivery"] for each in messages} == {"queued", "attempted", "delivered", "failed"}
    assert {each["status"] for each in recipients} == {"active", "paused", "retired"}
    assert all(any(each.get(name) for each in recipients) for name in TRANSPORTS)
    assert all(any(each.get(kind) for each in sources) for kind in ("cron", "every", "follow"))
