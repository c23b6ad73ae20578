"""The spool's files: where they lie, what they hold, and how much room they may take.

    spool/waiting/RECIPIENT/NUMBER-COUNT-BYTES.jsonl   envelopes, one a line, oldest file first
    spool/waiting/RECIPIENT/.stalled                   why this recipient takes none for now
    spool/refused/NAME.jsonl, NAME.txt                 a refused envelope, and the reason
    spool/lost/NAME.txt                                what a file that was cut short once held
    spool/drained/RECIPIENT                            see `ages`
    spool/ledger                                       the last number, and the bytes in use

Each recipient has a folder of its own, so one that is full holds up no other. A listing alone
gives the order, the counts and the sizes.
"""

import errno
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from dingbus import files
from dingbus.errors import InvalidInput, TryAgain
from dingbus.model import bodies
from dingbus.model.envelope import ValidEnvelope, from_json
from dingbus.model.validation import parse_json
from dingbus.spool import places

LIMIT_VARIABLE = "DINGBUS_SPOOL_MIB"
# What one recipient will not take may fill only this much, which leaves room for the next outage.
SHARE_FOR_UNWANTED = 0.5

_DEFAULT_MIB = 1024
_BLOCK = 4096
_BATCH_NAME = re.compile(r"(\d+)-(\d+)-(\d+)\.jsonl")


class Batch(NamedTuple):
    """One file of waiting envelopes."""

    name: str
    number: int
    envelopes: int
    size: int


class SpoolDisk:
    def __init__(self, home: Path) -> None:
        self.folder = home / places.SPOOL
        self.waiting = home / places.SPOOL_WAITING
        self.refused = self.folder / "refused"
        self.lost = self.folder / "lost"
        self.drained = self.folder / "drained"

    def recipients(self) -> list[str]:
        return files.names_in(self.waiting)

    def batches(self, recipient: str) -> list[Batch]:
        matches = map(_BATCH_NAME.fullmatch, files.names_in(self.waiting / recipient))
        return [Batch(match[0], *map(int, match.groups())) for match in matches if match]

    def refused_files(self) -> list[Path]:
        names = files.names_in(self.refused)
        return [self.refused / name for name in names if name.endswith(".jsonl")]

    def stall(self, recipient: str) -> str | None:
        try:
            return (self.waiting / recipient / ".stalled").read_text("utf-8", "replace")
        except FileNotFoundError:
            return None

    def add(self, lines: Mapping[str, Sequence[bytes]], *, share: float) -> None:
        """One new file for each recipient, unless the spool would pass `share` of its limit."""
        size = sum(_on_disk(sum(map(len, own))) for own in lines.values())
        with self._room_for(size, share) as number:
            for recipient, own in lines.items():
                self._write_batch(recipient, number, own)

    def read(self, recipient: str, batch: Batch) -> list[bytes]:
        data = (self.waiting / recipient / batch.name).read_bytes()
        return [line for line in data.splitlines(keepends=True) if not line.isspace()]

    def remove(self, recipient: str, batch: Batch, *, but: Sequence[bytes] = ()) -> None:
        if but:
            with self._room_for(0, None):
                if self._write_batch(recipient, batch.number, but) == batch.name:
                    return
        (self.waiting / recipient / batch.name).unlink()

    def mark_stalled(self, recipient: str, reason: str) -> None:
        with self._room_for(0, None):
            self._write(self.waiting / recipient / ".stalled", reason.encode(errors="replace"))

    def close_if_empty(self, recipient: str) -> None:
        with self._room_for(0, None):
            (self.waiting / recipient / ".stalled").unlink(missing_ok=True)
            with suppress(OSError):  # More has arrived.
                (self.waiting / recipient).rmdir()

    def add_refused(self, name: str, line: bytes, reason: str, *, share: float | None) -> Path:
        path = self.refused / f"{name}.jsonl"
        if not path.exists():
            with self._room_for(_on_disk(len(line)) + _BLOCK, share) as number:
                self._write(path.with_suffix(".txt"), f"{reason}\n".encode(errors="replace"))
                self._write(path, line)
                os.utime(path, ns=(number, number))  # The kernel's own times may tie.
        return path

    def add_lost(self, name: str, account: str) -> None:
        with self._room_for(0, None):
            self._write(self.lost / f"{name}.txt", f"{account}\n".encode(errors="replace"))

    def _write_batch(self, recipient: str, number: int, lines: Sequence[bytes]) -> str:
        data = b"".join(lines)
        name = f"{number:020}-{len(lines)}-{len(data)}.jsonl"
        self._write(self.waiting / recipient / name, data)
        return name

    def _write(self, path: Path, data: bytes) -> None:
        files.write_durably(path, data, scratch=self.folder / "writing")

    @contextmanager
    def _room_for(self, size: int, share: float | None) -> Iterator[int]:
        """Lock out other writers, book `size` bytes, and give the next number.

        The ledger only ever adds, so it is an upper bound: the files are measured only when it
        says that the spool is full, and a write costs the same however many there are.
        """
        with files.locked(self.folder / "ledger") as ledger:
            try:
                last, used = map(int, os.pread(ledger, 64, 0).split())
            except ValueError:
                last = max((each.number for each in self.all_batches()), default=0)
                used = self._measure()
            if share is not None and used + size > (room := share * limit()):
                used = self._measure()
                if used + size > room:
                    raise self._full()
            number = max(last + 1, time.time_ns())  # Rises even if the clock is set back.
            os.pwrite(ledger, b"%020d %020d\n" % (number, used + size), 0)
            if size:  # After a power cut a host's clock may start anywhere.
                files.sync(ledger)
            yield number

    def all_batches(self) -> Iterator[Batch]:
        return (batch for recipient in self.recipients() for batch in self.batches(recipient))

    def _measure(self) -> int:
        used = sum(_on_disk(each.size) for each in self.all_batches())
        for path in self.refused_files():
            with suppress(FileNotFoundError):
                used += _on_disk(path.stat().st_size) + _BLOCK
        return used

    def _full(self) -> TryAgain:
        return TryAgain(
            "spool_full",
            f"The spool has no room within its limit of {limit() // 2**20:,} MiB. Try again once "
            f"it has drained, clear its refused/ folder, or raise {LIMIT_VARIABLE}.",
        )


def unusable(error: OSError) -> TryAgain:
    fix = "Check that DINGBUS_HOME is on a writable disk, and that this user owns it."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = "The disk of DINGBUS_HOME is full: free some space, but delete nothing in the spool."
    return TryAgain("spool_unusable", f"The spool cannot be used ({files.describe(error)}). {fix}")


def limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(_DEFAULT_MIB)
    if not re.fullmatch(r"[1-9][0-9]{0,11}", text):
        raise InvalidInput(
            "invalid_input", f"{LIMIT_VARIABLE}: {text!r} is not a whole number of MiB, like 1024."
        )
    return int(text) * 2**20


def to_line(envelope: Mapping[str, Any]) -> bytes:
    """The envelope as `emit --batch` reads it; a waiting one also has `born`."""
    document = dict(envelope)
    document |= bodies.to_json(document.pop("body"))
    return to_json(document) + b"\n"


def from_line(line: bytes) -> ValidEnvelope:
    document = parse_json(line)
    born = document.pop("born", None) if isinstance(document, dict) else None
    envelope = from_json(document, {})
    if isinstance(born, int):
        envelope["born"] = born
    return envelope


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
