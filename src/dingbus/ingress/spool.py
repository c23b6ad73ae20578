"""Envelopes that wait on disk until the gate can take them, and those that it refused for good.

A file is removed only after its receipts, and the gate makes a repeat harmless, so a drain may be
killed at any point.
"""

import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from dingbus import settings
from dingbus.envelope import ValidEnvelope
from dingbus.errors import DingbusError, InvalidInput, TryAgain
from dingbus.ingress import files
from dingbus.ingress.shelf import Batch, Shelf, from_line, to_line
from dingbus.message import Receipt
from dingbus.store import alerts, gate
from dingbus.store.connection import Store
from dingbus.store.private import try_lock

# What one recipient will not take may fill only this much, which leaves room for the next outage.
_SHARE_FOR_UNWANTED = 0.5
_ENVELOPES_AT_ONCE = 500
_BYTES_AT_ONCE = 4 * 1024 * 1024


@dataclass(slots=True)
class Spooled:
    """Stands in for the receipt of an envelope that is on this host's disk."""

    recipient: str
    source: str
    event_id: str
    warnings: list[str]

    @classmethod
    def of(cls, envelope: ValidEnvelope, reason: str) -> "Spooled":
        return cls(envelope["recipient"], envelope["source"], envelope["event_id"], [reason])

    def to_json(self) -> dict[str, Any]:
        return {
            "outcome": "spooled",
            "recipient": self.recipient,
            "message_id": None,
            "source": self.source,
            "event_id": self.event_id,
            "accepted_at": None,
            "warnings": self.warnings,
        }


Outcome = Receipt | Spooled | DingbusError


class Spool:
    """The spool of one home. Any number of threads and processes may use it at once."""

    def __init__(self, home: Path) -> None:
        self.shelf = Shelf(home)

    def put(
        self, envelopes: Sequence[ValidEnvelope], reason: str, *, unwanted: bool = False
    ) -> list[Spooled]:
        """Return once all are on disk. `unwanted` says that their recipient is the obstacle."""
        born = _local_millis()
        lines: dict[str, list[bytes]] = {}
        for envelope in envelopes:
            line = to_line({"born": born, **envelope})
            lines.setdefault(envelope["recipient"].lower(), []).append(line)
        try:
            self.shelf.add(lines, share=_SHARE_FOR_UNWANTED if unwanted else 1)
        except OSError as error:
            raise _unusable(error) from None
        return [Spooled.of(envelope, reason) for envelope in envelopes]

    def waiting_for(self, recipients: Iterable[str]) -> dict[str, bool]:
        """Those of these lower-case names that have envelopes here, and whether each is stalled."""
        try:
            names = filter(set(self.shelf.recipients()).__contains__, recipients)
            return {name: self.shelf.stall(name) is not None for name in names}
        except OSError:  # A broken spool is no reason to keep events from a working Redis.
            return {}

    def holds(self, envelope: ValidEnvelope) -> bool:
        """Whether this event already waits for this recipient."""
        recipient = envelope["recipient"].lower()
        for batch in self.shelf.batches(recipient):
            with suppress(FileNotFoundError, InvalidInput):
                waiting = map(from_line, self.shelf.read(recipient, batch))
                if any(_identity(each) == _identity(envelope) for each in waiting):
                    return True
        return False

    def keep_refused(
        self, store: Store, envelope: ValidEnvelope, refusal: DingbusError, *, limited: bool = False
    ) -> Path:
        """Keep an envelope that the gate refused for good, and raise its alert. Safe to repeat.

        One alert a day covers all that one recipient refuses from one source for one reason.
        Raises TryAgain if either could not be done, or with `limited` if there is no room.
        """
        name, source, event_id = envelope["recipient"], envelope["source"], envelope["event_id"]
        line = to_line({key: value for key, value in envelope.items() if key != "born"})
        group = _digest(f"{name.lower()}\0{source}\0{refusal.code}".encode())[:12]
        reason, host = f"{refusal.code}: {refusal.message}", settings.host()
        try:
            share = _SHARE_FOR_UNWANTED if limited else None
            path = self.shelf.add_refused(
                f"{group}-{_digest(_identity(envelope))}", line, reason, share=share
            )
        except OSError as error:
            raise _unusable(error) from None
        kept = f"{shlex.quote(str(path.parent))}/{group}-*"
        alerts.raise_alert(
            store,
            about=name,
            kind="refused",
            cause=f"{host}:{group}:{time.strftime('%F')}",
            subject=f"Event {event_id} from {source} was refused for {name}",
            body=f"Reason: {reason}\nIt is kept on {host}, as are any more like it. "
            f"Once the cause is fixed:\ncat {kept}.jsonl | emit --batch && rm {kept}\n",
        )
        return path

    def drain(self, store: Store, *, seconds: float | None = None, patience: float = 0) -> int:
        """Feed what waits through the gate, in order for each recipient. Returns how many left.

        It stops after about `seconds`, and leaves the work to another drain that is still under
        way after `patience` seconds. It raises DingbusError when the bus or the spool as a whole
        cannot be used. With nothing waiting it costs one system call.
        """
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        try:
            if not self.shelf.recipients():
                return 0
            with (self.shelf.folder / "draining").open("a") as lock:
                give_up = time.monotonic() + patience
                while not try_lock(lock.fileno()):
                    if time.monotonic() >= give_up:
                        return 0
                    time.sleep(0.01)
                drain = _Drain(self, store, deadline)
                for recipient in self.shelf.recipients():
                    drain.serve(recipient)
                return drain.settled
        except OSError as error:
            raise _unusable(error) from None


class _Drain:
    """One pass over the spool, under its lock."""

    def __init__(self, spool: Spool, store: Store, deadline: float) -> None:
        self._spool, self._shelf, self._store = spool, spool.shelf, store
        self._deadline = deadline
        self._skew = _skew(store)
        self.settled = 0

    def serve(self, recipient: str) -> None:
        batches = self._shelf.batches(recipient)
        was_stalled = self._shelf.stall(recipient) is not None
        for run in _runs(batches, cautious=was_stalled):
            try:
                obstacle = self._feed(recipient, run)
            except OSError as error:
                obstacle = _unusable(error)
            if obstacle:
                if not was_stalled:
                    self._report_stall(recipient, obstacle)
                return
            if time.monotonic() > self._deadline and run[-1] != batches[-1]:
                return
        self._shelf.close_if_empty(recipient)

    def _feed(self, recipient: str, run: list[Batch]) -> TryAgain | None:
        """Gate these files' envelopes. Returns why some must stay, if any must."""
        contents = [self._shelf.read(recipient, batch) for batch in run]
        items = [self._envelope(line) for lines in contents for line in lines]
        outcomes = zip(items, gate.admit_valid(self._store, items), strict=True)
        obstacle = None
        for batch, lines in zip(run, contents, strict=True):
            left = []
            for line, (item, outcome) in zip(lines, outcomes, strict=False):
                if isinstance(item, DingbusError):
                    self._keep_damaged(recipient, line, item)
                elif isinstance(outcome, TryAgain):
                    obstacle = outcome
                    left.append(line)
                elif isinstance(outcome, DingbusError):
                    self._spool.keep_refused(self._store, item, outcome)
            if not left or left != lines:
                self._shelf.remove(recipient, batch, but=left)
            self.settled += len(lines) - len(left)
        return obstacle

    def _envelope(self, line: bytes) -> ValidEnvelope | DingbusError:
        try:
            envelope = from_line(line)
        except InvalidInput as damage:
            return damage
        if "born" in envelope:
            envelope["born"] += self._skew
        envelope["on_conflict"] = "keep-first"
        return envelope

    def _keep_damaged(self, recipient: str, line: bytes, damage: DingbusError) -> None:
        digest = _digest(line)
        path = self._shelf.add_refused(digest, line, f"{damage.code}: {damage}", share=None)
        subject = f"A spooled event for {recipient} is damaged"
        body = f"Reason: {damage}\nWhat is left of it is on {settings.host()}, in {path}\n"
        alerts.raise_alert(
            self._store, about=None, kind="refused", cause=digest, subject=subject, body=body
        )

    def _report_stall(self, recipient: str, obstacle: TryAgain) -> None:
        host = settings.host()
        with suppress(DingbusError):  # A full Redis takes no alert; `status` shows the mark.
            alerts.raise_alert(
                self._store,
                about=recipient,
                kind="spool",
                cause=f"{host}:{recipient}:{time.strftime('%F')}",
                subject=f"Events for {recipient} wait in the spool on {host}",
                body=f"Reason: {obstacle}\nThey follow by themselves once the cause is gone.\n",
            )
        self._shelf.mark_stalled(recipient, obstacle.message)


def _runs(batches: list[Batch], *, cautious: bool) -> Iterator[list[Batch]]:
    """As many files as make one round trip. Where a refusal is likely, the first goes alone."""
    run: list[Batch] = []
    count = size = 0
    for batch in batches:
        run.append(batch)
        count, size = count + batch.envelopes, size + batch.size
        if cautious or count >= _ENVELOPES_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield run
            run, count, size, cautious = [], 0, 0, False
    if run:
        yield run


def _skew(store: Store) -> int:
    """How far Redis's clock is surely ahead of this host's, in milliseconds."""
    before, theirs, after = _local_millis(), store.now(), _local_millis()
    return theirs - min(max(theirs, before), after)


def _local_millis() -> int:
    return time.time_ns() // 1_000_000


def _identity(envelope: ValidEnvelope) -> bytes:
    return gate.gate_key(envelope["recipient"], envelope["source"], envelope["event_id"])


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def _unusable(error: OSError) -> TryAgain:
    return TryAgain(
        "spool_unusable",
        f"The spool cannot be used ({files.describe(error)}). "
        "Check the disk's free space and who owns DINGBUS_HOME.",
    )
