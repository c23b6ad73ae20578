"""One pass of the spool through the gate.

A file is removed only after its receipts, and the gate makes a repeat harmless, so a drain may be
killed at any point.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from dingbus import settings
from dingbus.errors import DingbusError, TryAgain, or_refusal
from dingbus.model.times import local_millis
from dingbus.spool import refused
from dingbus.spool.ages import Ages
from dingbus.spool.disk import Batch, SpoolDisk, from_line, unusable
from dingbus.store.backend.steps import skew
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.maintenance import alerts

_ENVELOPES_AT_ONCE = 500
_BYTES_AT_ONCE = 4 * 1024 * 1024


class Drain:
    """To be used under the spool's lock."""

    def __init__(self, disk: SpoolDisk, store: Store, deadline: float) -> None:
        self._disk, self._store = disk, store
        self._deadline = deadline
        self._skew = store.run(skew())
        self.drained = 0

    def serve_all(self) -> None:
        """A folder that cannot be used raises OSError, but only after the others' turns."""
        failures = []
        for recipient in self._disk.recipients():
            try:
                self._serve(recipient)
            except OSError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _serve(self, recipient: str) -> None:
        batches = self._disk.batches(recipient)
        was_stalled = self._disk.stall(recipient) is not None
        ages = Ages(self._disk.drained / recipient)
        for run in _runs(batches, cautious=was_stalled):
            try:
                refusal = self._feed(recipient, run, ages)
            except OSError as error:
                refusal = unusable(error)
            if refusal:
                if not was_stalled:
                    self._report_stall(recipient, refusal)
                return
            if time.monotonic() > self._deadline and run[-1] != batches[-1]:
                return
        self._disk.close_if_empty(recipient)

    def _feed(self, recipient: str, run: list[Batch], ages: Ages) -> TryAgain | None:
        """Gate these files' envelopes. Returns why some must stay, if any must."""
        contents = [self._disk.read(recipient, batch) for batch in run]
        items = [or_refusal(from_line, line) for lines in contents for line in lines]
        valid = [item for item in items if isinstance(item, dict)]
        for envelope in valid:
            envelope["on_conflict"] = "keep-first"
        ages.correct(valid, skew=self._skew, now=local_millis() + self._skew)
        answered = list(zip(items, gate.accept_valid(self._store, items), strict=True))
        gone = takewhile(lambda pair: not isinstance(pair[1], TryAgain), answered)
        ages.remember(item for item, _ in gone if isinstance(item, dict))
        outcomes = iter(answered)
        refusal = None
        for batch, lines in zip(run, contents, strict=True):
            refused.report_lost(self._disk, self._store, recipient, batch, len(lines))
            left = []
            for line, (item, outcome) in zip(lines, outcomes, strict=False):
                if isinstance(item, DingbusError):
                    refused.keep_damaged(self._disk, self._store, recipient, line, item)
                elif isinstance(outcome, TryAgain):
                    refusal = outcome
                    left.append(line)
                elif isinstance(outcome, DingbusError):
                    refused.keep(self._disk, self._store, item, outcome)
            if not left or left != lines:
                self._disk.remove(recipient, batch, but=left)
            self.drained += len(lines) - len(left)
        return refusal

    def _report_stall(self, recipient: str, refusal: TryAgain) -> None:
        host = settings.host()
        with suppress(DingbusError):  # A full Redis takes no alert; `status` shows the mark.
            alerts.raise_alert(
                self._store,
                about=recipient,
                kind="spool",
                cause=f"{host}:{recipient}:{time.strftime('%F')}",
                subject=f"Events for {recipient} wait in the spool on {host}",
                body=f"Reason: {refusal}\nThey follow by themselves once the cause is gone.\n",
            )
        self._disk.mark_stalled(recipient, refusal.message)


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
