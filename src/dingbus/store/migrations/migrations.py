"""Bringing a store of an earlier format up to this one."""

import time
from typing import TYPE_CHECKING

from dingbus import logs
from dingbus.errors import RedisAway, Refused
from dingbus.store import keys

if TYPE_CHECKING:
    from dingbus.store.backend.store import Store

_SECONDS_BETWEEN_REPORTS = 2


def migrate(store: "Store") -> None:
    """Take steps until none is left. Any number of processes may, and any may be killed."""
    try:
        progress = _first_step(store)
    except Refused:
        raise RedisAway(
            f"This bus must first be upgraded to format {keys.FORMAT_VERSION}, and this Redis user "
            "may not do that. Any command with the admin's URL does it, such as `dingbus status` "
            "or an upgraded worker. Then try again.",
            code="upgrade_pending",
        ) from None
    report_at = time.monotonic()
    while progress:
        done, total = progress
        if done < total and time.monotonic() >= report_at:
            logs.warning(f"upgrading the bus: {done:,} of {total:,} messages")
            report_at = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        progress = store.run("migrations/0002_split_records")
    logs.warning(f"upgraded the bus to format {keys.FORMAT_VERSION}")


def _first_step(store: "Store") -> list[int] | None:
    if not store.private:
        return store.run("migrations/0002_split_records")  # type: ignore[no-any-return]
    # The lock lasts until the store has changed, so that no other process copies it after that.
    with store.private.copying():
        if store.call(lambda client: client.get(keys.FORMAT)) in (b"1", None):
            logs.warning(f"copied the bus's files to {store.private.copy('format-1')}")
        return store.run("migrations/0002_split_records")  # type: ignore[no-any-return]
