"""`--wait` for a DING that cannot come."""

from tests.harness import json_lines, until


def test_it_is_not_waited_for(user, bus):
    bus.add_recipient("woken", exec="true")
    bus.add_recipient("pulls")
    lines = '{"recipient": "woken", "no_wake": true}\n{"recipient": "pulls"}\n'
    (user.folder / "events").write_text(lines)
    named = ("--source", "s", "--event-id", "1", "--json")
    process = user.start("emit", "--batch", "--file", "events", *named, "--wait", "1h")
    until(lambda: process.poll() is not None)
    assert [each["delivery"] for each in json_lines(process.log)] == ["queued"] * 2
