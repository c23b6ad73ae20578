"""Large bodies cost a worker a few times their size, whatever bytes they hold."""

import json
import random

import pytest

from dingbus.store import recipients
from dingbus.workers.ding import Ding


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
