"""Fixing the name of a host whose home is older than the file that keeps it."""

from contextlib import suppress

from dingbus import settings
from dingbus.errors import DingbusError
from dingbus.store.backend.store import Store
from dingbus.store.recipients import recipients
from dingbus.store.sources import sources
from dingbus.store.stats import heartbeats


def keep(store: Store) -> str:
    """This host's name. Keeping a wrong one would strand its recipients for good."""
    settings.name_new_home()
    name = settings.host()
    if not settings.fixed_host():
        with suppress(DingbusError):
            if own := _own_name(store, name):
                settings.keep_host(name := own)
    return name


def recall(store: Store) -> None:
    """Before a declaration, whose default host would otherwise be the machine's name today."""
    if store.private and store.private.folder.exists():
        keep(store)


def _own_name(store: Store, today: str) -> str | None:
    """None while there is no telling, since the right name may yet come back."""
    declared = {each.host for each in recipients.declared(store) if each.status != "retired"}
    declared |= {each.host for each in sources.declared(store)}
    if not declared or today in declared:
        return today
    # No other machine can reach a private Redis, so what ran on it, or its only host, is this one.
    earlier = declared & {each.host for each in heartbeats.everyone(store)} or declared
    return earlier.pop() if store.private and len(earlier) == 1 else None
