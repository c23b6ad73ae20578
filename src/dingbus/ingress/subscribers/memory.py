"""What an ingress keeps in its home, to serve subscriptions while Redis is away."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dingbus import files, logs
from dingbus.store.subscriptions.arrivals import SECONDS_REMEMBERED
from dingbus.store.subscriptions.subscriptions import Stored

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS known (version INTEGER, subscriptions TEXT);
CREATE TABLE IF NOT EXISTS ended (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS arrivals (hash TEXT PRIMARY KEY, version INTEGER, at INTEGER);
CREATE INDEX IF NOT EXISTS by_age ON arrivals (at);
"""
_FORGET = "DELETE FROM arrivals WHERE rowid IN (SELECT rowid FROM arrivals WHERE at < ? LIMIT ?)"


class Known(NamedTuple):
    version: int
    subscriptions: list[Stored]


class Memory:
    """A broken disk is logged, and is no reason to keep events from a working Redis."""

    def __init__(self, home: Path) -> None:
        self._path = home / "subscriptions.sqlite"
        self._disk: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._outage = logs.Outage("remembering subscriptions")

    def known(self) -> Known:
        for version, text in self._on_disk(lambda disk: [*disk.execute("SELECT * FROM known")]):
            return Known(version, list(map(Stored.parse, json.loads(text))))
        return Known(0, [])

    def keep(self, known: Known) -> None:
        def write(disk: sqlite3.Connection) -> None:
            text = json.dumps([each.encode() for each in known.subscriptions])
            disk.execute("DELETE FROM known")
            disk.execute("INSERT INTO known VALUES (?, ?)", [known.version, text])

        self._on_disk(write)

    def ended(self) -> set[str]:
        """Those that ended here, of which Redis may not have heard."""
        return {row[0] for row in self._on_disk(lambda d: [*d.execute("SELECT * FROM ended")])}

    def set_ended(self, ids: Collection[str], *, is_owed: bool) -> None:
        query = "REPLACE INTO ended VALUES (?)" if is_owed else "DELETE FROM ended WHERE id = ?"
        self._on_disk(lambda disk: disk.executemany(query, [[each] for each in ids]))

    def first_versions(self, hashes: Sequence[str]) -> dict[str, int]:
        query = "SELECT hash, version FROM arrivals WHERE hash = ?"
        return dict(self._on_disk(lambda d: [r for h in hashes for r in d.execute(query, [h])]))

    def note_arrivals(self, versions: Mapping[str, int]) -> None:
        def write(disk: sqlite3.Connection) -> None:
            now = int(time.time())
            rows = [(event_hash, version, now) for event_hash, version in versions.items()]
            disk.executemany("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", rows)
            disk.execute(_FORGET, [now - SECONDS_REMEMBERED, 100 + len(rows)])

        self._on_disk(write)

    def _on_disk(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        with self._lock:
            try:
                with self._connection() as disk:
                    rows = action(disk)
            except (OSError, sqlite3.Error) as error:
                self._outage.seen(error)
                self._disk = None
                return []
            self._outage.over()
            return rows

    def _connection(self) -> sqlite3.Connection:
        if self._disk is None:
            files.make_folder(self._path.parent)
            self._disk = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            self._disk.executescript(_SCHEMA)
        return self._disk
