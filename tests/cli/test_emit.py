import base64
import json
import os
import pty
import subprocess

import pytest

from dingbus.model.limits import BODY_BYTES

IDENTITY = ["--source", "ci", "--event-id", "17", "--json"]


@pytest.fixture(autouse=True)
def _recipients(bus):
    bus.add_recipient("ann")
    bus.add_recipient("bob")


@pytest.mark.parametrize("body", [b"", bytes(range(256))], ids=["empty", "binary"])
def test_a_body_comes_back_byte_for_byte(user, body):
    message_id = user("emit", "ann", *IDENTITY, stdin=body).json["message_id"]
    assert user("read", message_id, "--raw").raw == body
    shown = user("read", message_id, "--json").json
    assert base64.b64decode(shown.get("body_base64", "")) == body


def test_the_largest_body_is_delivered_and_one_byte_more_is_refused(user, bus):
    bus.add_recipient("ann", exec="cat > ding.json")
    user.start_worker()
    body = b"x" * BODY_BYTES
    refusal = user("emit", "ann", *IDENTITY, stdin=body + b"x", status=2).json
    assert (refusal["error"], bus.ls("ann")) == ("body_too_large", [])
    receipt = user("emit", "ann", *IDENTITY, "--wait", "60s", stdin=body).json
    assert (receipt["state"], receipt["delivery"]) == ("unread", "delivered")
    assert json.loads((user.folder / "ding.json").read_text())["body"].encode() == body


def test_an_endless_body_is_refused(user):
    with open("/dev/zero", "rb") as endless:  # noqa: PTH123
        assert user.start("emit", "ann", *IDENTITY, stdin=endless).wait() == 2


def test_a_terminal_is_never_waited_on(user, bus):
    ours, theirs = pty.openpty()
    assert user.start("emit", "ann", *IDENTITY, stdin=theirs).wait() == 0
    os.close(ours), os.close(theirs)
    assert bus.ls("ann")[0].size == 0


@pytest.mark.parametrize(
    ("arguments", "status", "code", "named"),
    [
        (["ann", "--source", "ci", "--event-id", "", "--json"], 2, "invalid_input", "event_id"),
        (["ann", "--json"], 2, "invalid_input", "--event-id"),
        (["ann", *IDENTITY, "--expires", "10"], 2, "invalid_input", "10m"),
        (["ann", *IDENTITY, "--file", "missing"], 2, "invalid_input", "missing"),
        (["ann", *IDENTITY, "df", "-h"], 2, "invalid_input", "Put `--` before a command"),
        (["anne", *IDENTITY], 3, "unknown_recipient", "Did you mean ann?"),
    ],
)
def test_a_refusal_has_a_status_a_code_and_a_cause(user, arguments, status, code, named):
    refused = user(*arguments, program="emit", status=status)
    assert refused.json["error"] == code
    assert named in refused.json["message"]
    assert named in refused.err


def test_a_conflict_gives_the_first_receipt_and_the_other_choice(user):
    first = user("emit", "ann", *IDENTITY, stdin="one").json
    refusal = user("emit", "ann", *IDENTITY, stdin="two", status=4).json
    assert refusal["receipt"] == {**first, "outcome": "deduplicated"}
    assert "--on-conflict keep-first" in refusal["message"]


def test_fan_out_writes_to_all_or_none(user, bus):
    user("emit", "ann", "nobody", "bob", *IDENTITY, status=3)
    assert bus.ls("ann") == bus.ls("bob") == []
    bus.emit("bob", source="ci", event_id="17")
    user("emit", "ann", "bob", *IDENTITY, stdin="other content", status=4)
    assert bus.ls("ann") == []
    receipts = user("emit", "ann", "bob", "ANN", *IDENTITY).lines
    assert [(each["recipient"], each["outcome"]) for each in receipts] == [
        ("ann", "created"), ("bob", "deduplicated"),
    ]  # fmt: skip


def test_options_reach_the_message(user, bus):
    options = ["--priority", "HIGH", "--expires", "1h", "--supersede", "disk"]
    bus.emit("ann", source="ci", event_id="16", supersede="disk")
    user("emit", "ann", *IDENTITY, *options)
    [message] = bus.ls("ann")
    assert (message.event_id, message.priority) == ("17", "high")
    assert (message.expires_at - message.created_at).total_seconds() == 3600


def test_a_command_runs_only_for_a_new_event_that_somebody_will_get(user, bus):
    command = ["--", "sh", "-c", "echo ran >> runs; echo $$"]
    user("emit", "nobody", *IDENTITY, *command, status=3)
    first, again = (user("emit", "ann", *IDENTITY, *command).json for _ in range(2))
    assert again == {**first, "outcome": "deduplicated"}
    assert (user.folder / "runs").read_text() == "ran\n"
    assert bus.read(first["message_id"]).text.strip().isdigit()


@pytest.mark.parametrize("command", [["sh", "-c", "echo half; exit 9"], ["no-such-program"]])
def test_a_failed_command_stores_nothing(user, bus, command):
    assert (
        user("emit", "ann", *IDENTITY, "--", *command, status=1).json["error"] == "command_failed"
    )
    assert bus.ls("ann") == []


def test_a_batch_answers_every_line_of_a_file_saved_on_windows(user, bus):
    lines = [
        '{"event_id": 1, "body": {"disk": 91}}',
        "",
        "not json",
        '{"event_id": "2", "subjct": "typo"}',
        "[" * 10_000,
        '{"Recipient": "BOB", "event_id": "3", "body_base64": "/w==", "priority": null}',
    ]
    text = "\ufeff" + "\r\n".join(lines)
    answers = user("emit", "ann", "--batch", "--source", "ci", "--json", stdin=text, status=2).lines
    assert [each.get("outcome") or each["line"] for each in answers] == [
        "created",
        3,
        4,
        5,
        "created",
    ]
    assert "did you mean subject?" in answers[2]["message"]
    assert "200 levels" in answers[3]["message"]
    assert bus.read(answers[0]["message_id"]).body == b'{"disk":91}'
    assert bus.read(answers[4]["message_id"]).body == b"\xff"


def test_a_batch_answers_as_it_goes(user):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with user.start("emit", "ann", "--batch", "--source", "ci", "--json", **pipes) as process:
        for event_id in "12":
            process.stdin.write(b'{"event_id": "%s"}\n' % event_id.encode())
            assert json.loads(process.stdout.readline())["event_id"] == event_id


def test_closed_standard_streams_are_no_obstacle(user, bus):
    user("-c", "emit ann --source ci --event-id 17 <&- >&- 2>&-", program="sh")
    assert len(bus.ls("ann")) == 1
