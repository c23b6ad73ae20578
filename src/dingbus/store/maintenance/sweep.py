"""Finishing what is due or was left half-done: expiry, reminders, retirements and alerts.

Roles sweep every second until nothing is left. Every reader first takes one small step, so that an
inbox works with no worker, and another inbox's backlog costs it next to nothing.
"""

from dingbus.store.backend.store import Store
from dingbus.store.maintenance import alerts, retirement


def step(store: Store) -> None:
    """A reader's step."""
    _take_step(store, retirement.SMALL_STEP)


def finish(store: Store) -> None:
    while _take_step(store, retirement.FULL_STEP):
        pass


def _take_step(store: Store, size: retirement.Step) -> bool:
    """Says whether anything moved, or is still due."""
    more, pending, retiring = store.run("maintenance/sweep")
    moved = [retirement.pass_on_some(store, key.decode(), size) for key in retiring]
    if any(moved):
        more, pending, _ = store.run("maintenance/sweep")
    raised = alerts.raise_pending(store, dict(zip(pending[::2], pending[1::2], strict=True)))
    return bool(more or any(moved) or raised)
