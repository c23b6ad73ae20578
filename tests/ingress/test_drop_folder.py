"""JSON files in `inbox/<route>/`."""

import json
import os

import pytest

from dingbus.spool.backlog import backlog
from tests.harness import until
from tests.ingress.helpers import Ingress, event_ids

ROUTES = """
[routes.reports]
to = "ops"
filter = { ok = false }
subject = "{{payload.job}} failed"

[routes.keyed]
to = ["dev", "ops"]
event_id = "{{payload.id}}"

[routes.alerts]
kind = "alertmanager"
to = "dev"
"""
REPORT = '{"ok": false, "job": "bäckup"}'.encode()


@pytest.fixture
def inbox(user, bus):
    bus.add_recipient("ops")
    bus.add_recipient("dev")
    return user.home / "inbox"


@pytest.fixture
def ingress(user, inbox):
    return Ingress(user, ROUTES)


def errors(user):
    return "\n".join(backlog(user.home)["errors"])


def archived(folder):
    return sorted(path.name for path in folder.glob("archive/*"))


def test_a_file_goes_through_the_routes_rules_and_is_archived(user, bus, inbox, ingress):
    (inbox / "reports/a.json").write_bytes(REPORT)
    (inbox / "reports/b.JSON").write_bytes(b"\xef\xbb\xbf\r\n" + REPORT + b"\r\n\r\n")
    (inbox / "reports/fine.json").write_text('{"ok": true}')
    (inbox / "reports/c.json.tmp").write_bytes(REPORT)
    (inbox / "reports" / os.fsdecode(b"odd\n\xff.json")).write_bytes(REPORT)
    (inbox / "keyed/x.json").write_text('{"id": 17}')
    (inbox / "alerts/two.json").write_text(json.dumps({"alerts": [{"status": "firing"}] * 2}))
    until(lambda: not backlog(user.home)["dropped"])

    reports = bus.ls("ops", source="route:reports")
    assert [each.event_id for each in reports[:2]] == ["a.json", "b.JSON"]
    assert [each.subject for each in reports] == ["bäckup failed"] * 3
    assert sorted(event_ids(bus, "dev")) == ["17", "two.json#1", "two.json#2"]
    assert archived(inbox / "reports")[:3] == ["a.json", "b.JSON", "fine.json"]
    assert (inbox / "reports/c.json.tmp").exists()


def test_a_name_used_again_makes_no_second_message_and_other_content_is_reported(
    bus, inbox, ingress
):
    path = inbox / "reports/daily.json"
    for content, alerts in [(REPORT, 0), (REPORT, 0), (b'{"ok": false, "job": "other"}', 1)]:
        path.write_bytes(content)
        until(lambda: not path.exists())
        assert (len(bus.ls("ops")), len(bus.ls("postmaster"))) == (1, alerts)
    assert len(archived(inbox / "reports")) == 3

    path = inbox / "keyed/daily.json"  # The template finds no id, so the name stands in.
    for content in ('{"id": " ", "n": 1}', '{"n": 2}'):
        path.write_text(content)
        until(lambda: not path.exists())
    assert (event_ids(bus, "dev"), len(bus.ls("postmaster"))) == (["daily.json"], 2)


def test_a_half_written_file_is_left_until_it_is_whole(user, bus, inbox, ingress):
    cut = REPORT.index("ä".encode()) + 1
    with (inbox / "reports/slow.json").open("wb", buffering=0) as file:
        file.write(REPORT[:cut])
        until(lambda: "not whole yet" in errors(user))
        file.write(REPORT[cut:])
    until(lambda: archived(inbox / "reports"))
    assert bus.read(bus.ls("ops")[0].id).body == REPORT
    assert not bus.ls("postmaster")
    until(lambda: not errors(user))


def test_a_file_may_hold_whatever_json_a_request_may(user, bus, inbox, ingress):
    content = b'{"ok": false, "n": [NaN, -Infinity], "job": "two\nlines"}'
    (inbox / "reports/lax.json").write_bytes(content[:-3])
    until(lambda: "not whole yet" in errors(user))
    (inbox / "reports/lax.json").write_bytes(content)
    [message] = until(lambda: bus.ls("ops"))
    assert (message.subject, bus.read(message.id).body) == ("two lines failed", content)


def test_bad_files_and_folders_are_kept_and_reported_and_starve_no_other(user, bus, inbox):
    (inbox / "reports").mkdir(parents=True)
    (inbox / "reprots").mkdir()
    (inbox / "reprots/lost.json").write_bytes(REPORT)
    (inbox / "alerts").write_text("not a folder")
    (inbox / "stray.json").write_bytes(REPORT)
    (inbox / "reports/1-bad.json").write_text("{oops}")
    (inbox / "reports/2-deep.json").write_text("[" * 10_000)
    os.mkfifo(inbox / "reports/3-pipe.json")
    (inbox / "reports/4-link.json").symlink_to(inbox / "reprots/lost.json")
    (inbox / "reports/5-good.json").write_bytes(REPORT)
    ingress = Ingress(user, ROUTES)

    names = ["reprots", "alerts", "1-bad.json", "2-deep.json", "3-pipe.json", "4-link.json"]
    names += ["stray.json"]
    until(lambda: len(bus.ls("postmaster")) == len(names))
    assert event_ids(bus, "ops") == archived(inbox / "reports") == ["5-good.json"]
    for name in names:
        assert errors(user).count(f"/{name}: ") == 1
        assert name in ingress.log
    assert "folder of its route" in errors(user)

    (inbox / "reports/1-bad.json").write_bytes(REPORT)
    until(lambda: "1-bad.json" in event_ids(bus, "ops"))
    assert len(bus.ls("postmaster")) == len(names)


def test_a_file_is_archived_only_after_its_receipts(user, server, bus, inbox, ingress):
    bus.add_recipient("dev", inbound="refuse")
    server.kill()
    (inbox / "keyed/x.json").write_text('{"id": 1}')
    until(lambda: "drop folder interrupted" in ingress.log)
    assert backlog(user.home)["dropped"] == 1

    server.start()
    until(lambda: "dev refuses" in errors(user))
    assert (event_ids(bus, "ops"), archived(inbox / "keyed")) == (["1"], [])

    bus.add_recipient("dev", inbound="accept")
    until(lambda: archived(inbox / "keyed"))
    assert event_ids(bus, "ops") == event_ids(bus, "dev") == ["1"]


def test_stopping_halfway_loses_and_doubles_nothing(user, bus, inbox, ingress):
    names = [f"{number:03}.json" for number in range(200)]
    for name in names:
        (inbox / "reports" / name).write_bytes(REPORT)
    until(lambda: archived(inbox / "reports"))
    ingress.process.terminate()
    assert ingress.process.wait() == 0

    for _ in range(2):  # Two watchers may share a folder.
        Ingress(user, None)
    until(lambda: not backlog(user.home)["dropped"])
    assert sorted(event_ids(bus, "ops")) == archived(inbox / "reports") == names
