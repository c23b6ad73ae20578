"""How long each of dingbus's scripts held a Redis, by that server's own SLOWLOG."""

from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from dingbus import store
from dingbus.store.backend import scripts

TARGET_MILLISECONDS = 20

_SHORTEST_MICROSECONDS = 100
_MOST_ENTRIES = 1_000_000


@contextmanager
def script_runs(client):
    """Yields `{script: [milliseconds of each run]}`, which is filled when the block ends."""
    # A first run by EVAL would be logged under its text, which SLOWLOG cuts short.
    names = {client.script_load(text): name for name, text in _texts().items()}
    client.config_set("slowlog-log-slower-than", _SHORTEST_MICROSECONDS)
    client.config_set("slowlog-max-len", _MOST_ENTRIES)
    client.slowlog_reset()
    runs = defaultdict(list)
    yield runs
    entries = client.slowlog_get(-1)
    assert len(entries) < _MOST_ENTRIES, "SLOWLOG overflowed, and may have lost the longest run"
    client.config_set("slowlog-log-slower-than", -1)
    client.slowlog_reset()
    for entry in entries:
        command, *arguments = entry["command"].split(maxsplit=2)
        if command.upper().startswith(b"EVAL"):
            runs[names[arguments[0].decode()]].append(entry["duration"] / 1000)


@cache
def _texts():
    folder = Path(store.__file__).parent
    paths = (path.relative_to(folder) for path in folder.rglob("*.lua"))
    names = (str(path.with_suffix("")) for path in paths)
    return {name: scripts.load(name).text for name in names}
