"""Asks `doctor` all through a run, and writes down each fault that it reports."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager

from chaos.history import Reported
from dingbus import TryAgain
from dingbus.health.doctor import examine
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.store.backend.store import Store


def watching(url: str, reported: list[Reported]) -> AbstractContextManager[None]:
    store = Store.open(url, timeout=2)
    return repeating(PeriodicTask("doctor", lambda: reported.extend(_faults(store))))


def _faults(store: Store) -> Iterator[Reported]:
    try:
        findings = list(examine(store))
    except TryAgain:  # The command then fails, and says that Redis is away.
        yield Reported(time.time(), "server")
        return
    for each in findings:
        if each.outcome == "fault":
            yield Reported(time.time(), each.check, each.recipient, each.host, each.source)
