"""Large bodies cost a worker a few times their size, whatever bytes they hold."""

import json
import random
import re
from pathlib import Path

import psutil
import pytest

from dingbus.store.recipients import recipients
from dingbus.workers.ding import Ding
from tests.harness import json_lines, require, until


@pytest.mark.parametrize(
    "body",
    [
        b"",
        random.Random(1).randbytes(200_000),
        'é"\\\n😀x'.encode() * 30_001,
        "😀".encode() * 30_000 + b"\xf0\x9f",
    ],
    ids=["empty", "binary", "characters across the cuts", "half a character at the end"],
)
def test_the_pieces_of_a_ding_are_its_json(bus, body):
    bus.add_recipient("ann")
    message = bus.read(bus.emit("ann", body, source="ci", event_id="1").message_id)
    ding = Ding(bus._store, recipients.get(bus._store, "ann"), message, attempt=1)
    assert b"".join(ding.pieces()) == json.dumps(message.to_json()).encode()


def test_a_command_gets_a_line_that_is_short_in_one_read(user, bus):
    """Otherwise the lines of several `cat >> one-file` would mix."""
    names = [f"agent-{number}" for number in range(40)]
    for name in names:
        bus.add_recipient(name, exec="dd bs=64k count=1 >> dings.jsonl")
    user.start_worker()
    body = "x" * 3_000
    bus.emit_many({"recipient": n, "source": "ci", "event_id": "1", "body": body} for n in names)
    until(lambda: all(bus.ls(name)[0].delivery == "delivered" for name in names))
    assert [each["body"] for each in json_lines(user.folder / "dings.jsonl")] == [body] * 40


@pytest.mark.parametrize("has_room", [True, False])
def test_a_ding_that_was_encoded_ahead_can_be_read_again_and_again(bus, tmp_path, has_room):
    if has_room:
        (tmp_path / "home").mkdir()
    bus.add_recipient("ann")
    body = random.Random(1).randbytes(2**20 + 1)
    message = bus.read(bus.emit("ann", body, source="ci", event_id="1").message_id)
    ding = Ding(bus._store, recipients.get(bus._store, "ann"), message, attempt=1)
    whole = json.dumps(message.to_json()).encode()
    with ding.encoded_ahead():
        if has_room:
            message.body = None  # So it can only come from the file.
        assert b"".join(ding.pieces()) == b"".join(ding.pieces()) == whole


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status")
    require(status.exists(), "/proc")
    return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024


@pytest.mark.parametrize(
    "transport",
    [{"exec": "tail -c 3 >> seen"}, {"call": "handlers:note"}],
    ids=["exec", "call"],
)
def test_eight_of_the_largest_at_once_come_once_each(user, bus, transport):
    (user.folder / "handlers.py").write_text(
        "def note(message): print(len(message.body), file=open('seen', 'a'))"
    )
    # Only partly random, since spelling out all of it would take the test most of a minute.
    names, body = "abcdefgh", random.Random(1).randbytes(2**20) * 2 + b"x" * 23 * 2**20
    for name in names:
        bus.add_recipient(name, **transport)
        bus.emit(name, body, source="ci", event_id="1")
    supervisor = psutil.Process(user.start_worker().pid)
    until(lambda: all(bus.ls(name)[0].delivery == "delivered" for name in names), pause=0.5)
    assert [bus.ls(name)[0].attempts for name in names] == [1] * 8
    end = '"}' if "exec" in transport else str(len(body))
    assert (user.folder / "seen").read_text().split() == [end] * 8
    assert max(map(peak_bytes, supervisor.children())) < 3 * 8 * len(body)
