"""Upgrading a private bus that the release of format 1 has filled."""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

import redis

from benchmarks import slowlog
from benchmarks.common import Figure, milliseconds, parser, progress, report, scratch_user
from benchmarks.memory import used_memory
from dingbus.store import keys
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.store import Store
from harness.release import Release

FILLER = Path(__file__).with_name("format_1.py")
STATES = ("unread", "read", "archived", "held", "gone")


def counts(listing):
    """Alerts are left out, since a reader raises those that are due."""
    inboxes = (each for each in listing.lines if each["name"] != "postmaster")
    return {(each["name"], state): each[state] for each in inboxes for state in STATES}


def processor_seconds(client):
    used = client.info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


def fill(release, folder, messages):
    """Leave the files of a stopped format-1 bus in `folder`, unless they are there already."""
    if folder.exists():
        return
    progress(f"the release stores {messages:,} messages")
    with scratch_user(make=release.user) as old:
        old(FILLER, messages, program="python")
        old("down")
        shutil.copytree(old.home, folder.with_suffix(".part"), dirs_exist_ok=True)
    folder.with_suffix(".part").rename(folder)


def measure(release, filled, messages):
    with scratch_user() as user:
        shutil.copytree(filled, user.home)
        server = PrivateServer(user.home)
        Store(server.url).run(server.starting())
        client = redis.Redis.from_url(server.url, protocol=2)
        assert client.config_get("appendfsync") == {"appendfsync": "always"}
        old = release.user(user.folder, DINGBUS_URL=server.url)
        expected = counts(old("recipient", "ls", "--json"))
        assert sum(expected.values()) == messages, expected
        assert client.get(keys.FORMAT) == b"1"
        before = used_memory(client) / messages
        os.sync()  # Or the upgrade would wait for our own copy.
        progress("upgrading")
        start = processor_seconds(client)
        with slowlog.script_runs(client) as runs:
            seconds = milliseconds(lambda: user("recipient", "show", "postmaster")) / 1000
        working = processor_seconds(client) - start
        assert client.get(keys.FORMAT) == b"2"
        after = used_memory(client) / messages
        assert counts(user("recipient", "ls", "--json")) == expected
        copy = server.folder.with_name("redis-format-1")
        copied = sum(each.stat().st_size for each in copy.rglob("*") if each.is_file())
    steps = runs["migrations/0002_split_records"]
    return [
        Figure(
            f"The first command, with its copy of {copied / 1e6:,.0f} MB", "s", seconds, at_most=60
        ),
        Figure(
            "The longest script",
            "ms",
            max(map(max, runs.values())),
            at_most=slowlog.TARGET_MILLISECONDS,
        ),
        Figure("Redis's processor time", "s", working),
        Figure(f"The median of the {len(steps):,} steps", "ms", statistics.median(steps)),
        Figure("A message, with its subject and body", "bytes", after, before, "format 1"),
    ]


def main():
    flags = parser(__doc__)
    flags.add_argument("--thousands", type=int, default=1_000, help="of messages")
    flags.add_argument("--keep", type=Path, help="a folder that keeps the filled bus for next time")
    chosen = flags.parse_args()
    messages = 1_000 * (3 if chosen.quick else chosen.thousands)
    with tempfile.TemporaryDirectory() as scratch:
        release = Release(Path(scratch))
        filled = (chosen.keep or Path(scratch)) / f"format-1-with-{messages}"
        fill(release, filled, messages)
        report(f"Upgrading {messages:,} messages from format 1", measure(release, filled, messages))


if __name__ == "__main__":
    main()
