"""Figures about the whole bus, at a cost that does not grow with the messages stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dingbus.message import Trace
from dingbus.store import keys, records
from dingbus.store.connection import Store

MILLIS_IN_HOUR = 3_600_000


@dataclass(frozen=True)
class Traffic:
    """Counts of "accepted", "deduplicated", "delivered" and "failed"; hours count from 1970."""

    totals: Counter[str]
    hourly: Counter[tuple[str, int]]


def traffic(store: Store) -> Traffic:
    found = Traffic(Counter(), Counter())
    for field, count in store.call(lambda client: client.hgetall(keys.COUNTS)).items():
        what, _, hour = field.decode().rpartition(":")  # type: ignore[union-attr]
        found.totals[what] += int(count)
        found.hourly[what, int(hour)] = int(count)
    return found


def failures(store: Store, names: Sequence[str], limit: int) -> dict[str, list[Trace]]:
    """For each recipient, its oldest unread messages whose DING failed."""
    rows = store.run("failures", limit, *(name.lower() for name in names)) if names else []
    return {name: list(map(records.trace_from, row)) for name, row in zip(names, rows, strict=True)}


def obstacles(store: Store, names: Sequence[str]) -> list[str]:
    """For each recipient, the kind of warning that the gate would give a sender, or ""."""
    warnings = store.run("obstacles", *(name.lower() for name in names))
    return [warning.decode().partition(" ")[0] for warning in warnings]
