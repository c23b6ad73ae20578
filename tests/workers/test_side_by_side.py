"""Concurrency and groups, with real workers."""

import pytest

from tests.harness import json_lines, until
from tests.staging import fill

# It notes its start, and ends once there is a file with its event's id.
HANDLER = """
import json, pathlib, time

def note(what, message):
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps([what, message.group, int(message.event_id)]) + "\\n")

def waits(message):
    note("start", message)
    while not pathlib.Path(message.event_id).exists():
        time.sleep(0.01)

def stumbles(message):
    note("start", message)
    time.sleep(int(message.event_id) % 3 / 100)
    if int(message.event_id) % 17 == 3 and message.attempts == 1:
        raise ValueError("once")
    note("end", message)

def picky(message):
    if message.group == "bad":
        raise ValueError("never this one")
"""


@pytest.fixture(autouse=True)
def _handler(user):
    (user.folder / "handler.py").write_text(HANDLER)


def calls(user, what):
    return [each[1:] for each in json_lines(user.folder / "calls.jsonl") if each[0] == what]


def test_groups_go_side_by_side_and_trace_says_what_the_rest_waits_for(user, bus):
    user("recipient", "add", "ann", "--call", "handler:waits", "--concurrency", "2")
    emit = ("emit", "ann", "--source", "s", "--body", "x", "--event-id")
    ids = [
        user(*emit, number, "--group", group, "--json").json["message_id"]
        for number, group in enumerate("aabc")
    ]
    user.start_worker()
    until(lambda: sorted(calls(user, "start")) == [["a", 0], ["b", 2]])

    assert [bus.trace(each).waits_for for each in ids] == [None, "group", None, "concurrency"]
    assert user("trace", ids[1], "--json").json["waits_behind"] == ids[0]
    assert f"waits for its group, which is at message {ids[0]}" in user("trace", ids[1]).out
    assert "ann has 2 of 2 DINGs under way." in user("status", status=None).out

    (user.folder / "2").touch()
    until(lambda: calls(user, "start")[2:] == [["c", 3]])
    for name in "013":
        (user.folder / name).touch()
    until(lambda: {each.delivery for each in bus.ls("ann")} == {"delivered"})


def test_order_holds_through_retries_a_kill_and_two_workers(user, bus):
    bus.add_recipient("ann", call="handler:stumbles", concurrency=4, auto_archive=True)
    event = {"recipient": "ann", "source": "s"}
    bus.emit_many({**event, "event_id": str(n), "group": "abcde"[n % 5]} for n in range(80))
    doomed = user.start_worker()
    until(lambda: len(calls(user, "end")) > 10)
    doomed.kill()
    user.start_worker()
    user.start_worker()
    until(lambda: not bus.ls("ann"))

    ended = {group: set() for group in "abcde"}
    for what, group, number in json_lines(user.folder / "calls.jsonl"):
        assert ended[group] >= set(range(number % 5, number, 5))
        if what == "end":
            ended[group].add(number)
    assert sum(map(len, ended.values())) == 80


def test_a_failing_group_holds_up_no_other_and_doctor_names_it(user, bus):
    bus.add_recipient("ann", call="handler:picky", concurrency=2, max_attempts=1000)
    fill(bus, "ann", 3_000, group="bad")
    user.start_worker()

    def finding_after_a_success():
        sound = bus.emit("ann", source="other", event_id=str(len(bus.ls("ann", source="other"))))
        until(lambda: bus.trace(sound.message_id).message.delivery == "delivered")
        return "DINGs to ann in the group bad have been" in user("doctor", status=None).out

    until(finding_after_a_success)
    assert {each.attempts for each in bus.ls("ann", source="s")[1:]} == {0}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--exec", "true", "--concurrency", "0"], "concurrency"),
        (["--exec", "true", "--concurrency", "257"], "256"),
        (["--exec", "true", "--concurrency", "2", "--mode", "coalesced"], "set mode to each"),
        (["--tmux", "pane", "--concurrency", "2"], "one DING at a time"),
    ],
)
def test_concurrency_that_cannot_work_is_refused(user, options, words):
    assert words in user("recipient", "add", "ann", *options, status=2).err
