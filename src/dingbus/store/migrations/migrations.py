"""Bringing a store of an earlier format up to this one."""

import time
from typing import TYPE_CHECKING

from dingbus import logs
from dingbus.errors import RedisAway, Refused
from dingbus.store import keys
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.steps import Steps, command, locally, script

if TYPE_CHECKING:
    from dingbus.store.backend.store import Store

_SECONDS_BETWEEN_REPORTS = 2


def migrate(private: PrivateServer | None) -> Steps[None]:
    """Take steps until none is left. Any number of processes may, and any may be killed."""
    try:
        first = locally(_copy_and_begin, is_slow=True) if private else _split_records()
        progress = yield from first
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
        progress = yield from _split_records()
    logs.warning(f"upgraded the bus to format {keys.FORMAT_VERSION}")


def _split_records() -> Steps[list[int] | None]:
    """One step towards format 2. Returns the messages done and in all, or None at the end."""
    return script("migrations/0002_split_records")


def _copy_and_begin(store: "Store") -> list[int] | None:
    assert store.private
    # The lock lasts until the store has changed, so that no other process copies it after that.
    with store.private.copying():
        if store.run(command("GET", keys.FORMAT)) in (b"1", None):
            logs.warning(f"copied the bus's files to {store.private.copy('format-1')}")
        return store.run(_split_records())
