"""Running a recurring source's command for one slot, and wording how it ended."""

from collections.abc import Callable
from dataclasses import replace

from dingbus.model import limits
from dingbus.model.slot_ids import slot_text
from dingbus.model.source import Source
from dingbus.model.text import shorten
from dingbus.runtime import commands
from dingbus.runtime.commands import Finished
from dingbus.scheduler.events import Event, fitted
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.store.sources.state import Record

# A source's history holds 1,000 records, and is exported in one piece.
_ERROR_CHARACTERS_KEPT = 1_000


def run(held: HeldLease, slot: int, on_output: Callable[[bytes], None] | None = None) -> Finished:
    source = held.source
    if not source.command:
        return Finished(0, b"", False, "")
    env = held.environment(DINGBUS_SLOT=slot_text(slot))
    try:
        finished = commands.run(
            source.command,
            env=env,
            folder=source.dir,
            merges_errors=source.stderr,
            timeout=source.timeout,
            output_limit=limits.BODY_BYTES,
            on_output=on_output,
            is_cancelled=held.cancelled.is_set,
            clock=held.running_time,
        )
    except OSError as error:
        return commands.not_started(error)
    if finished.status is None and held.cancelled.is_set():
        raise Interrupted
    if finished.status == 0:
        held.last_success = slot
    return finished


def with_errors(record: Record, finished: Finished) -> Record:
    return replace(record, stderr=finished.error_tail[-_ERROR_CHARACTERS_KEPT:])


def failed(record: Record, finished: Finished) -> Record:
    detail = joined(f"failed: {finished.describe()}", record.detail)
    return replace(record, outcome="failed", detail=detail)


def event(source: Source, record: Record, finished: Finished) -> Event:
    remarks = f" ({record.detail})" if record.detail else ""
    subject = shorten(source.subject or source.name, limits.SUBJECT_CHARACTERS - len(remarks))
    return Event(str(record.event_id), subject + remarks, _body(finished))


def joined(*remarks: str) -> str:
    return "; ".join(filter(None, remarks))


def _body(finished: Finished) -> bytes:
    ending = ""
    if finished.status != 0:
        gap = "\n" if finished.output[-1:] not in (b"", b"\n") else ""
        ending = f"{gap}[dingbus: the command failed: {finished.describe()}]\n"
        if finished.error_tail:
            ending += f"[dingbus: the end of its standard error]\n{finished.error_tail}\n"
    return fitted(finished.output, is_cut=finished.is_cut, ending=ending.encode())
