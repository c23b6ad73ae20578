"""A staged bus with agents on three hosts, one of them dead, and several kinds of trouble.

`python -m tests.web.realistic FILE.png` takes the picture of it that the docs show.
"""

import json
import random
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

from dingbus import Bus
from dingbus.store import keys
from dingbus.store.inbox import inbox
from dingbus.store.sources.state import Record
from dingbus.store.stats.stats import MILLIS_IN_HOUR
from harness.user import start_web
from tests.harness import RedisServer, User
from tests.staging import beat, ding, rewrite
from tests.web.browser import launch

HOURLY = "disk-check"


def stage(bus):
    """Returns the ids of a few messages, by what is special about each."""
    _declare(bus)
    for host in ("dev1", "dev2"):
        beat(bus, "worker", host)
    beat(bus, "scheduler", "dev1")
    beat(bus, "ingress", "dev1")
    beat(bus, "worker", "lab", lifetime=0, ago=27 * 3600)
    ids = _send(bus)
    minutes_ago = {"trainer": 1600, "deployer": 42, "release": 190, "reviewer": 3, "janitor": 1}
    for name, minutes in minutes_ago.items():
        _backdate(bus, name, timedelta(minutes=minutes))
    _invent_the_past(bus._store)
    return ids


def _declare(bus):
    bus.add_recipient("ops", host="dev1", http="https://ops.example/ding")
    for name, host in {"janitor": "dev1", "reviewer": "dev1", "triage": "dev2"}.items():
        bus.add_recipient(name, host=host, tmux=f"agents:{name}", supervisor="ops")
    bus.add_recipient("deployer", host="dev2", exec="./deploy", max_attempts=3, supervisor="ops")
    bus.add_recipient("trainer", host="lab", tmux="agents:trainer", supervisor="ops")
    bus.add_recipient("release", host="dev2", tmux="agents:release", inbound="ask")
    bus.add_source(HOURLY, to="janitor", every="1h", host="dev1", command="df -h")
    bus.add_source("standup", to="triage", cron="0 9 * * 1-5", host="dev2")


def _send(bus):
    def emit(to, subject, source, event_id, body=""):
        return bus.emit(to, body, subject=subject, source=source, event_id=event_id).message_id

    run = {"action": "completed", "run": {"id": 8841, "branch": "main", "jobs": ["lint", "test"]}}
    failed = emit("deployer", "Deploy main at 4f1c9e2", "route:ci", "8841", json.dumps(run))
    for _ in range(3):
        ding(bus, "deployer", error="exit 1: ssh: connect to host web2: Connection refused")
    for number in range(211, 218):
        pull = emit("reviewer", f"Review pull request #{number}", "route:github", f"d-{number}")
        if number < 216:
            ding(bus, "reviewer")
            bus.read(pull)
    for number in range(4):
        emit("trainer", f"Checkpoint {number} is ready", "systemd:checkpoints", str(number))
    emit("janitor", "/var is 91% full", HOURLY, "2026-07-31T04:00:00Z", "/dev/sda2  91%  /var")
    asked = bus.send("triage", "Is #212 yours?", subject="Flaky test", sender="reviewer", wait=0)
    bus.read(asked.message_id)
    bus.reply(asked.message_id, "Yes, on it.", sender="triage", wait=0)
    held = bus.send("release", "Tag 1.4?", subject="Ready to tag", sender="reviewer", wait=0)
    return {"failed": failed, "mail": asked.message_id, "held": held.message_id}


def _backdate(bus, name, age):
    for listed in bus.ls(name):
        record = inbox.record(bus._store, listed.id)
        # The times of its history are stored as offsets, and so move with it.
        record.message.created_at -= age
        rewrite(bus, record)
    bus._store.client.delete(keys.WATCH)


def _invent_the_past(store):
    """A day of counts and slots, written straight into Redis, whose clock cannot be set."""
    chance, hour = random.Random(7), store.now() // MILLIS_IN_HOUR
    odd_slots = {5: "failed", 9: "caught_up", 10: "skipped", 11: "skipped"}
    for ago in range(23, 0, -1):
        accepted = chance.randint(4, 14) + max(0, 60 - 9 * abs(ago - 6))
        counts = {"accepted": accepted, "deduplicated": chance.randint(0, accepted // 3)}
        for what, count in {**counts, "delivered": accepted}.items():
            store.client.hset(keys.COUNTS, f"{what}:{hour - ago}", count)
        slot, outcome = (hour - ago + 1) * MILLIS_IN_HOUR, odd_slots.get(ago, "on_time")
        record = Record(slot, outcome, slot, "exit 1" if outcome == "failed" else "")
        store.client.rpush(keys.SOURCE_HISTORY + HOURLY, record.encode())


def photograph(path):
    with (
        RedisServer() as server,
        tempfile.TemporaryDirectory() as folder,
        User(Path(folder), DINGBUS_URL=server.url) as user,
        Bus(server.url) as bus,
        sync_playwright() as playwright,
    ):
        stage(bus)
        page = launch(playwright).new_page(viewport={"width": 1200, "height": 800})
        page.goto(start_web(user))
        page.screenshot(path=path, full_page=True)


if __name__ == "__main__":
    photograph(sys.argv[1])
