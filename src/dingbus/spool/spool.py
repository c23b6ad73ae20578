"""Envelopes that wait on disk until the gate can take them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dingbus.errors import DingbusError, InvalidInput
from dingbus.files import try_lock
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.times import local_millis
from dingbus.spool import refused
from dingbus.spool.disk import SHARE_FOR_UNWANTED, SpoolDisk, from_line, to_line, unusable
from dingbus.spool.drain import Drain
from dingbus.spool.outcome import Spooled
from dingbus.store.backend.store import Store


class Spool:
    """The spool of one home. Any number of threads and processes may use it at once."""

    def __init__(self, home: Path) -> None:
        self.disk = SpoolDisk(home)

    def put(
        self,
        envelopes: Sequence[ValidEnvelope],
        reason: str,
        *,
        unwanted: bool = False,
        queue: str = "",
    ) -> list[Spooled]:
        """Return once all are on disk. `unwanted` says that their recipient will not take them.

        Each waits in its recipient's folder, unless `queue` names another.
        """
        born = local_millis()
        lines: dict[str, list[bytes]] = {}
        for envelope in envelopes:
            line = to_line({"born": born, **envelope})
            lines.setdefault(queue or envelope["recipient"].lower(), []).append(line)
        try:
            self.disk.add(lines, share=SHARE_FOR_UNWANTED if unwanted else 1)
        except OSError as error:
            raise unusable(error) from None
        return [Spooled(envelope, reason) for envelope in envelopes]

    def waiting_for(self, recipients: Iterable[str]) -> dict[str, bool]:
        """Those of these lower-case names that have envelopes here, and whether each is stalled."""
        try:
            names = filter(set(self.disk.recipients()).__contains__, recipients)
            return {name: self.disk.stall(name) is not None for name in names}
        except OSError:  # A broken spool is no reason to keep events from a working Redis.
            return {}

    def holds(self, envelope: ValidEnvelope) -> bool:
        """Whether this event already waits for this recipient."""
        event = envelope["source"], envelope["event_id"]
        waiting = self.envelopes_for(envelope["recipient"].lower())
        return any((each["source"], each["event_id"]) == event for each in waiting)

    def envelopes_for(self, recipient: str) -> Iterator[ValidEnvelope]:
        """What waits for this lower-case name. Damage is left for the drain to report."""
        for batch in self.disk.batches(recipient):
            with suppress(FileNotFoundError, InvalidInput):
                yield from map(from_line, self.disk.read(recipient, batch))

    def keep_refused(self, store: Store, envelope: ValidEnvelope, refusal: DingbusError) -> None:
        """Raises TryAgain if that could not be done, or there is no room."""
        refused.keep(self.disk, store, envelope, refusal, limited=True)

    def drain(self, store: Store, *, seconds: float | None = None, patience: float = 0) -> int:
        """Feed what waits through the gate, in order for each recipient. Returns how many left.

        It stops after about `seconds`, and leaves the work to another drain that is still under
        way after `patience` seconds. It raises DingbusError when the bus or the spool as a whole
        cannot be used. With nothing waiting it costs one system call.
        """
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        try:
            if not self.disk.recipients():
                return 0
            with (self.disk.folder / "draining").open("a") as lock:
                give_up = time.monotonic() + patience
                while not try_lock(lock.fileno()):
                    if time.monotonic() >= give_up:
                        return 0
                    time.sleep(0.01)
                drain = Drain(self.disk, store, deadline)
                drain.serve_all()
                return drain.drained
        except OSError as error:
            raise unusable(error) from None
