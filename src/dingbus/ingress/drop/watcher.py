"""The drop folder's watcher: a JSON file in `inbox/<route>/` goes through that route's rules.

A file stays where it was put until every recipient has its receipt. So the folder is its own
spool, and whatever is wrong with a file can be mended in place.
"""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dingbus import files, logs, settings
from dingbus.errors import InvalidInput
from dingbus.ingress.drop import dropped
from dingbus.ingress.subscribers.audience import Audience
from dingbus.ingress.subscribers.roster import Roster
from dingbus.model.route import Route
from dingbus.model.text import safe_line
from dingbus.runtime import signals
from dingbus.spool.backlog import dropped_in
from dingbus.spool.places import DROP_ERRORS, DROP_FOLDER
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import alerts

_SECONDS_TO_SETTLE = 0.2
_SECONDS_FOR_A_FOLDER = 2
_SECONDS_TO_FINISH_WRITING = 60
_LONGEST_PAUSE = 30
_NEVER = float("inf")


@dataclass(slots=True)
class _Watched:
    """One version of a file, or a folder that cannot be used."""

    version: object
    since: float
    try_at: float = _NEVER
    problem: str | None = None
    alert_at: float = _NEVER


class DropFolder:
    def __init__(self, home: Path, store: Store, roster: Roster) -> None:
        self._folder, self._report = home / DROP_FOLDER, home / DROP_ERRORS
        self._routes: dict[str, tuple[str, Route]] = {}
        self._next_routes = self._routes
        self._store, self._roster = store, roster
        self._watched: dict[Path, _Watched] = {}
        self._reported: list[str] | None = None

    def follow(self, routes: Mapping[str, Route]) -> None:
        """From the next scan on. Any thread may call it."""
        self._next_routes = {name.lower(): (name, route) for name, route in routes.items()}
        for name in routes:
            with suppress(OSError):
                files.make_folder(self._folder / name)

    def scan(self) -> None:
        """Take the files that are ready. Raises DingbusError when the bus cannot be used."""
        earlier, self._watched = self._watched, {}
        if self._routes is not self._next_routes:
            self._routes = self._next_routes
            for watched in earlier.values():  # Other rules may take what these did not.
                watched.try_at = watched.since + _SECONDS_TO_SETTLE
        folders = [self._folder / name for name in self._list(self._folder, earlier)]
        ready = [self._ready_in(folder, earlier) for folder in folders]
        try:
            for paths in ready:
                deadline = time.monotonic() + _SECONDS_FOR_A_FOLDER
                for path in paths:
                    if signals.is_stopping() or time.monotonic() > deadline:
                        break
                    self._attempt(path)
        finally:
            self._publish()
        self._raise_alerts()

    def close(self) -> None:
        with suppress(OSError):
            self._report.unlink()

    def _list(
        self,
        folder: Path,
        earlier: dict[Path, _Watched],
        lister: Callable[[Path], list[str]] = files.names_in,
    ) -> list[str]:
        try:
            return lister(folder)
        except OSError as error:
            fix = "Make it a folder that the server's user can read."
            if isinstance(error, NotADirectoryError) and folder.suffix.lower() == ".json":
                fix = "Move it into the folder of its route."
            self._note_fault(folder, earlier, f"{error.strerror}. {fix}")
            return []

    def _ready_in(self, folder: Path, earlier: dict[Path, _Watched]) -> list[Path]:
        """Those that have not changed for a moment, and whose next attempt is due."""
        names, now, ready = self._list(folder, earlier, dropped_in), time.monotonic(), []
        if names and folder.name.lower() not in self._routes:
            self._note_fault(folder, earlier, "No route has this name. Declare one, or rename it.")
            return []
        for path in (folder / name for name in names):
            try:
                version = dropped.version_of(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                self._note_fault(path, earlier, f"{error.strerror}.")
                continue
            watched = earlier.get(path)
            if not watched or watched.version != version:
                watched = _Watched(version, now, try_at=now + _SECONDS_TO_SETTLE)
            self._watched[path] = watched
            if watched.try_at <= now:
                ready.append(path)
        return ready

    def _note_fault(self, path: Path, earlier: dict[Path, _Watched], problem: str) -> None:
        watched = earlier.get(path)
        if not watched or watched.problem != problem:
            watched = _Watched(time.strftime("%F"), time.monotonic())
            self._note(path, watched, problem)
        self._watched[path] = watched

    def _attempt(self, path: Path) -> None:
        watched = self._watched[path]
        waited = time.monotonic() - watched.since
        retry_at = time.monotonic() + min(max(waited / 2, 1), _LONGEST_PAUSE)
        name, route = self._routes[path.parent.name.lower()]
        try:
            with Audience(self._roster, name, route) as audience:
                refusal = dropped.take(self._store, name, route, path, audience)
        except OSError as error:
            if os.path.lexists(path):  # Otherwise another watcher was quicker.
                watched.try_at = retry_at
                self._note(path, watched, f"{error.strerror}.")
            return
        if refusal is None:
            del self._watched[path]
            return
        watched.try_at = _NEVER if isinstance(refusal, InvalidInput) else retry_at
        grace = _SECONDS_TO_FINISH_WRITING if refusal.code == dropped.UNFINISHED else 0
        self._note(path, watched, refusal.message, grace)

    def _note(self, path: Path, watched: _Watched, problem: str, grace: float = 0) -> None:
        if watched.problem != problem:
            logs.warning("kept in the drop folder", path=dropped.shown(path), reason=problem)
            watched.problem, watched.alert_at = problem, watched.since + grace

    def _publish(self) -> None:
        """For `backlog`, which other processes call too."""
        lines = [
            safe_line(f"{dropped.shown(path)}: {watched.problem}") + "\n"
            for path, watched in self._watched.items()
            if watched.problem
        ]
        if lines != self._reported:
            with suppress(OSError):  # The log and the alerts still tell.
                if lines:
                    self._report.write_text("".join(lines), "utf-8")
                else:
                    self._report.unlink(missing_ok=True)
                self._reported = lines

    def _raise_alerts(self) -> None:
        now = time.monotonic()
        for path, watched in self._watched.items():
            if watched.alert_at <= now:
                host, place = settings.host(), dropped.shown(path)
                alerts.raise_alert(
                    self._store,
                    about=None,
                    kind="drop",
                    cause=f"{host}:{place}:{watched.version}",
                    subject=f"{dropped.shown(path.name)} is stuck in the drop folder on {host}",
                    body=f"Path: {place}\nReason: {watched.problem}\n"
                    "It stays there, and is taken once the cause is fixed.\n",
                )
                watched.alert_at = _NEVER
