"""Tells an alert that fires again from a repeat of its first firing.

When Prometheus is silent for a while, Alertmanager resolves an alert by itself, and it later fires
again with the same fingerprint and start. Only the resolution in between shows that this is news,
so resolutions are remembered: on the bus for the other ingresses, and in the home for an outage.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from dingbus import files, logs
from dingbus.ingress.intake import Intake
from dingbus.ingress.providers.request import Event, text_at
from dingbus.model.names import POSTMASTER
from dingbus.model.route import Route
from dingbus.store.gate import episodes, gate

_ENDS_REMEMBERED = 8
_ALERTS_AT_ONCE = 500
_SCHEMA = """
CREATE TABLE IF NOT EXISTS alerts (alert TEXT PRIMARY KEY, history TEXT, seen INTEGER);
CREATE INDEX IF NOT EXISTS by_age ON alerts (seen);
"""


class History(NamedTuple):
    """Of one alert. It only grows, so of two copies the greater is the newer."""

    changes: int = 0  # Even while it fires, and odd while it is resolved.
    ends: tuple[str, ...] = ()  # The `endsAt` of its latest resolutions.

    @classmethod
    def parse(cls, text: str | bytes | None) -> "History":
        changes, ends = json.loads(text) if text else (0, ())
        return cls(changes, tuple(ends))

    def after(self, status: str, end: str) -> "tuple[History, int]":
        """The history with this report in it, and the episode that the report is of."""
        changes, ends = self
        is_resolved = changes % 2 == 1
        if status == "firing":
            changes += is_resolved
        elif end in ends:  # A repeat, which may come late, when the alert fires again.
            return self, (changes + 1) // 2
        else:
            changes += not is_resolved
            ends = (*ends, end)[-_ENDS_REMEMBERED:] if end else ends
        return History(changes, ends), changes // 2 + 1


class Episodes:
    def __init__(self, home: Path, intake: Intake) -> None:
        self._path, self._intake = home / "episodes.sqlite", intake
        self._lock = threading.Lock()
        self._outage = logs.Outage("remembering resolved alerts")

    def number(self, name: str, route: Route, events: Sequence[Event]) -> None:
        """Set the episode of each event that reports on an alert."""
        alerts = [each for each in events if each.id and each.types in (("firing",), ("resolved",))]
        for start in range(0, len(alerts), _ALERTS_AT_ONCE):
            with self._lock:
                self._number(route.source_for(name), route, alerts[start : start + _ALERTS_AT_ONCE])

    def _number(self, source: str, route: Route, events: Sequence[Event]) -> None:
        names = [str(event.id).rpartition("/")[0] for event in events]  # Less the status.
        alerts = [blake2b(f"{source}\0{n}".encode(), digest_size=16).hexdigest() for n in names]
        histories = self._recall(alerts)
        # An import, and a release that kept no histories, leave only the resolution's receipt.
        receipts = [
            [
                gate.gate_key(to, source, f"{name}/resolved")
                for to in route.recipients or [POSTMASTER]
            ]
            for name in names
        ]
        passed = self._intake.ask(lambda store: episodes.have_passed(store, receipts)) or []
        for alert, was_resolved in zip(alerts, passed, strict=False):
            histories[alert] = max(histories[alert], History(int(was_resolved)))
        for alert, event in zip(alerts, events, strict=True):
            end = text_at(event.payload, "endsAt")[:64]
            histories[alert], event.episode = histories[alert].after(event.types[0], end)
        self._remember({key: json.dumps(each) for key, each in histories.items() if each.changes})

    def _recall(self, alerts: Sequence[str]) -> dict[str, History]:
        shared = self._intake.ask(lambda store: episodes.recall(store, alerts))
        texts = shared or [None] * len(alerts)
        histories = dict(zip(alerts, map(History.parse, texts), strict=True))
        query = f"SELECT alert, history FROM alerts WHERE alert IN ({','.join('?' * len(alerts))})"
        self._on_disk(
            lambda disk: histories.update(
                (alert, max(histories[alert], History.parse(text)))
                for alert, text in disk.execute(query, alerts)
            )
        )
        return histories

    def _remember(self, histories: Mapping[str, str]) -> None:
        def write(disk: sqlite3.Connection) -> None:
            now = int(time.time())
            rows = [(alert, history, now) for alert, history in histories.items()]
            disk.executemany("REPLACE INTO alerts VALUES (?, ?, ?)", rows)
            disk.execute("DELETE FROM alerts WHERE seen < ?", [now - episodes.SECONDS_REMEMBERED])

        if histories:
            self._on_disk(write)
            self._intake.ask(lambda store: episodes.remember(store, histories))

    def _on_disk(self, action: Callable[[sqlite3.Connection], None]) -> None:
        """A broken disk is no reason to keep alerts from a working Redis."""
        try:
            files.make_folder(self._path.parent)
            with closing(sqlite3.connect(self._path)) as disk, disk:
                disk.executescript(_SCHEMA)
                action(disk)
            self._outage.over()
        except (OSError, sqlite3.Error) as error:
            self._outage.seen(error)
