"""An export is whole although the bus changes between any two of its reads."""

import random
from contextlib import suppress
from itertools import count

import pytest

from dingbus import Bus, Refused
from dingbus.store.backup import export
from dingbus.store.gate.gate import gate_key
from dingbus.store.inbox import changes
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import recipients
from tests.harness import json_lines
from tests.store.backup import checks, sample


class Traffic:
    """Each call does something at random, and much of it makes one message out of another."""

    def __init__(self, bus, seed):
        self.bus, self.store = bus, bus._store
        self.random = random.Random(seed)
        self.numbers = count()
        self.ids, self.purged = [], set()
        for name, options in {
            "asking": {"inbound": "ask"},
            "failing": {"exec": "false", "max_attempts": 1},
            "heir": {},
            "moving": {},
        }.items():
            bus.add_recipient(name, **options)
        bus.add_source("tick", to="heir", every="1h", since="2020-01-01")
        self.emit()

    def __call__(self):
        actions = [self.emit] * 6 + [self.change, self.fail, self.move, self.tick, self.purge]
        with suppress(Refused):
            self.random.choice([*actions, lambda: sweep.step(self.store)])()

    def emit(self):
        to = self.random.choice(["asking", "failing", "heir", "moving"])
        key = self.random.choice([None, "a", "b"])
        self.ids.append(sample.emit(self.bus, to, str(next(self.numbers)), supersede=key))

    def change(self):
        action = self.random.choice(["archive", "approve", "decline", "decline"])
        changes.change(self.store, action, self.random.choice(self.ids))

    def fail(self):
        sample.ding(self.bus, "undelivered")

    def move(self):
        recipients.retire(self.store, "moving", "heir")
        sweep.step(self.store)
        recipients.restore(self.store, "moving")

    def tick(self):
        sample.run_slot(self.bus, "tick")

    def purge(self):
        sweep.step(self.store)
        before = {message.id for message in self.bus.ls("asking", all=True)}
        self.bus.purge("asking", older_than=0)
        self.purged |= before - {message.id for message in self.bus.ls("asking", all=True)}


def export_amid(server, change):
    """Export through a connection that calls `change` before each of its reads."""
    with Bus(server.url) as reader:
        connections = reader._store._connections[None]
        exchange = connections.exchange
        connections.exchange = lambda *request: (change(), exchange(*request))[1]
        return checks.exported(reader)


@pytest.mark.parametrize("seed", range(4))
def test_an_export_under_load_is_whole(server, bus, other_bus, monkeypatch, seed):
    monkeypatch.setattr(export, "_PAGE", 4)
    server.client.config_set("appendfsync", "no")
    traffic = Traffic(bus, seed)
    for _ in range(60):
        traffic()
    before = set(traffic.ids)

    lines = export_amid(server, lambda: [traffic() for _ in range(3)])

    messages = {line["id"]: line for line in checks.of_type(lines, "message")}
    receipts = {line["message_id"]: line for line in checks.of_type(lines, "receipt")}
    kept = messages.keys() | traffic.purged
    assert before <= receipts.keys() <= kept
    assert set(traffic.ids) - kept, "nothing arrived after the cut"
    for message in messages.values():
        key = gate_key(message["recipient"], message["source"], message["event_id"])
        assert receipts[message["id"]]["event_hash"] == key[-16:].hex()
        if message["state"] in ("superseded", "forwarded"):
            links = [fact for fact in message["history"] if fact["what"] == message["state"]]
            assert links[0]["detail"] in receipts
        if (message["state"], message["delivery"]) == ("unread", "queued"):
            assert "place_in_line" in message
    [source] = checks.of_type(lines, "source")
    assert {each for record in source["history"] for each in record["message_ids"]} <= kept
    assert source["state"].get("last_slot") == (source["history"] or [{}])[-1].get("slot")

    checks.import_lines(other_bus, lines)
    alerts = {alert.source for alert in other_bus.ls("postmaster")}
    for message in messages.values():
        if message["delivery"] == "failed" and message["state"] == "unread":
            assert "dingbus:failed" in alerts
        if message["state"] == "unavailable":
            assert "dingbus:unavailable" in alerts


def test_what_would_point_past_the_cut_is_exported_as_it_was(bus):
    bus.add_recipient("failing", exec="false", max_attempts=1)
    bus.add_recipient("asking", inbound="ask")
    bus.add_recipient("plain")
    bus.add_recipient("moving")
    failed, declined, superseded, quiet, forwarded = (
        sample.emit(bus, "failing", "1"),
        sample.emit(bus, "asking", "2"),
        sample.emit(bus, "plain", "3", supersede="a"),
        sample.emit(bus, "plain", "4", supersede="b", no_wake=True),
        sample.emit(bus, "moving", "5"),
    )
    lines = export.export(bus._store)
    start = [next(lines), next(lines)]  # The header, then the first line after the cut.
    sample.ding(bus, "undelivered")
    bus.decline(declined)
    sample.emit(bus, "plain", "6", supersede="a")
    sample.emit(bus, "plain", "7", supersede="b")
    recipients.retire(bus._store, "moving", "plain")
    sweep.step(bus._store)

    messages = [line for line in [*start, *lines] if line.type == "message"]
    assert {m.id: (m.state, m.delivery, m.place_in_line is not None) for m in messages} == {
        failed: ("unread", "attempted", True),
        declined: ("held", "queued", False),
        superseded: ("unread", "queued", True),
        quiet: ("unread", "queued", False),
        forwarded: ("unread", "queued", True),
    }


def test_a_receipt_that_scan_returned_twice_does_no_harm(bus, export_file):
    lines = json_lines(export_file)
    lines[-1:-1] = checks.of_type(lines, "receipt")
    lines[-1]["counts"]["receipt"] *= 2
    checks.import_lines(bus, lines)
    checks.assert_carries_on(bus, lines)
