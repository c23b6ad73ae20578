"""A role's drain of the spool, which notices when another process has it and gets nowhere."""

import time

from dingbus.errors import TryAgain
from dingbus.spool.disk import Batch
from dingbus.spool.spool import Spool
from dingbus.store.backend.store import Store
from dingbus.store.stats.heartbeats import SECONDS_OF_PATIENCE

_SECONDS_FOR_A_PASS = 10


class SteadyDrain:
    def __init__(self, spool: Spool, store: Store) -> None:
        self._spool, self._store = spool, store
        self._oldest: dict[str, Batch] = {}
        self._since = 0.0

    def make_pass(self) -> None:
        earlier, self._oldest = self._oldest, {}
        if self._spool.drain(self._store, seconds=_SECONDS_FOR_A_PASS):
            return
        disk = self._spool.disk
        due = [name for name in disk.recipients() if disk.stall(name) is None]
        self._oldest = {name: batch for name in due for batch in disk.batches(name)[:1]}
        if not earlier or not earlier.items() <= self._oldest.items():
            self._since = time.monotonic()
        elif time.monotonic() >= self._since + SECONDS_OF_PATIENCE:
            raise TryAgain(
                "spool_held",
                "Another process is draining the spool, and gets nowhere. End it: "
                f"`fuser {disk.folder / 'draining'}` says which it is.",
            )
