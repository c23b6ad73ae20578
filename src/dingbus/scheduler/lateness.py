"""The alerts for sources that should run and do not: a role is missing, or a recipient gone."""

import math
import time
from collections import defaultdict

from dingbus.model.text import counted
from dingbus.store.backend.store import Store
from dingbus.store.maintenance import alerts
from dingbus.store.recipients import directory
from dingbus.store.sources import sources
from dingbus.store.sources.sources import Status

SECONDS_BETWEEN_LOOKS = 30

_SECONDS_OF_PATIENCE = 300


class LateWatch:
    """Any number may watch at once: they name a cause alike, so it raises one alert."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._alert_at: dict[str, float] = {}
        self._told: set[str] = set()

    def look(self) -> None:
        # Timed here, and anew if this look fails, so that an outage of Redis or a suspension of
        # this host blames no other role.
        known, self._alert_at = self._alert_at, {}
        late_by_host: dict[str, list[Status]] = defaultdict(list)
        for status in sources.statuses(self._store):
            if not status.is_off:
                self._tell_of_retirements(status)
            if status.state == "late":
                late_by_host[status.source.host].append(status)
        for host, late in late_by_host.items():
            first = min(late, key=lambda status: status.waiting_since)
            cause = f"{host}:{first.waiting_since}"
            alert_at = known.get(cause, time.monotonic() + _SECONDS_OF_PATIENCE)
            if time.monotonic() >= alert_at:
                self._raise_alert(cause, first, others=len(late) - 1)
                alert_at = math.inf
            self._alert_at[cause] = alert_at

    def _tell_of_retirements(self, status: Status) -> None:
        name = status.source.name
        for recipient in status.retired:
            retired_at = (directory.find(self._store, recipient) or {}).get("retired_at")
            if (cause := f"{name}:retired:{recipient.lower()}:{retired_at}") in self._told:
                continue
            effect = "has stopped" if status.state == "stopped" else f"leaves out {recipient}"
            alerts.raise_alert(
                self._store,
                about=recipient,
                kind="source",
                cause=cause,
                subject=f"Source {name} {effect}",
                body=f"{sources.why_unserved(status.retired)}\n{sources.RETIRED_FIX}\n",
            )
            self._told.add(cause)

    def _raise_alert(self, cause: str, first: Status, *, others: int) -> None:
        more = f", and for {counted(others, 'other source')}" if others else ""
        alerts.raise_alert(
            self._store,
            about=None,
            kind="late",
            cause=cause,
            subject=f"Sources on {first.source.host} are late",
            body=f"Nothing runs for {first.source.name}{more}.\n"
            f"{first.detail or 'See the log of the worker there.'}\n",
        )
