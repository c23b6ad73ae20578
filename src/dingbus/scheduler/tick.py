"""One tick of a recurring source: each slot that it owes makes an event or is skipped.

A slot is first marked as begun, then its event is stored, then it is recorded. After a crash at
any point the next holder finishes it, and the gate sees to it that there is one message.
"""

from dataclasses import replace

from dingbus import logs
from dingbus.errors import DingbusError, RedisAway
from dingbus.model import limits
from dingbus.model.receipt import Receipt
from dingbus.model.source import manual_event_id, slot_text
from dingbus.model.text import counted, shorten
from dingbus.runtime import commands, signals
from dingbus.runtime.commands import Finished
from dingbus.scheduler import catch_up, events
from dingbus.scheduler.catch_up import Slot
from dingbus.scheduler.events import Event, Output
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.store.gate import gate
from dingbus.store.sources.state import Outcome, Record

_NO_COMMAND = Finished(0, b"", False, "")


def tick(held: HeldLease) -> None:
    state = held.lease.state
    if state.begun:
        _finish(held, Slot(state.begun, state.missed))
    if state.asked:
        event_id = manual_event_id(state.asked)
        held.advance({"asked": None}, _fire(held, state.asked, event_id, "manual"))
    elif not held.source.paused:
        _catch_up(held)


def _catch_up(held: HeldLease) -> None:
    source, state, now = held.source, held.lease.state, held.now()
    if all(name in held.lease.retired for name in source.to):
        plan = catch_up.skip_all(source, state, now, "its recipients have retired")
    else:
        plan = catch_up.plan(source, state, now)
    skipped = plan.skipped
    if skipped:
        logs.info("slots skipped", source=source.name, count=skipped.count)
    if not plan.kept:
        upcoming = {"next_slot": source.schedule.next(max(now, state.settled_until))}
        passed = {"last_slot": skipped.last_slot} if skipped else {}
        held.advance({**upcoming, **passed}, skipped, unless_revised=True)
    for slot in plan.kept:
        if signals.is_stopping():
            return
        begun = {"last_slot": slot.at, "begun": slot.at, "missed": slot.missed}
        upcoming = {"next_slot": source.schedule.next(slot.at)}
        held.advance({**begun, **upcoming}, skipped, unless_revised=True)
        skipped = None
        _finish(held, slot)


def _finish(held: HeldLease, slot: Slot) -> None:
    source = held.source
    says_missed = slot.missed and source.catch_up == "latest"
    record = _fire(
        held,
        slot.at,
        source.event_id_for(slot.at),
        "caught_up" if slot.missed else "on_time",
        f"{counted(slot.missed, 'slot')} missed" if says_missed else "",
    )
    held.advance({"begun": None, "missed": None}, record)


def _fire(held: HeldLease, slot: int, event_id: str, outcome: Outcome, remark: str = "") -> Record:
    record = _make_event(held, Record(slot, outcome, 0, remark, event_id=event_id))
    say = logs.warning if record.outcome in ("failed", "refused") else logs.info
    say("source ran", source=held.source.name, event=event_id, outcome=record.outcome)
    return replace(record, at=held.now())


def _make_event(held: HeldLease, record: Record) -> Record:
    source, event_id = held.source, str(record.event_id)
    if source.command and (known := held.persist(lambda: _known(held, event_id))):
        return _deduplicated(record, known)
    finished = _run_command(held, record.slot)
    if finished.status != 0:
        detail = _joined(f"failed: {finished.describe()}", record.detail)
        record = replace(record, outcome="failed", detail=detail)
    elif source.skip_empty and not finished.output.strip():
        return replace(record, outcome="empty")

    remarks = f" ({record.detail})" if record.detail else ""
    subject = shorten(source.subject or source.name, limits.SUBJECT_CHARACTERS - len(remarks))
    result = Output(held).emit([Event(event_id, subject + remarks, _body(finished))])
    record = replace(record, message_ids=[receipt.message_id for receipt in result.receipts])
    if result.refusals:
        return replace(record, outcome="refused", detail=result.refusals[0].message)
    if result.spooled:
        return replace(record, detail=_joined(record.detail, f"{result.spooled} spooled"))
    if finished.status == 0 and all(each.outcome == "deduplicated" for each in result.receipts):
        return _deduplicated(record, result.receipts)
    return record


def _deduplicated(record: Record, receipts: list[Receipt]) -> Record:
    message_ids = [receipt.message_id for receipt in receipts]
    return replace(record, outcome="deduplicated", detail="", message_ids=message_ids)


def _joined(*remarks: str) -> str:
    return "; ".join(filter(None, remarks))


def _known(held: HeldLease, event_id: str) -> list[Receipt]:
    """The receipts if every recipient has this event, so that the command need not run."""
    try:
        found = gate.peek(held.store, Event(event_id, "", b"").envelopes(held))
    except RedisAway:
        raise
    except DingbusError:  # Only a recipient that lacks the event refuses it.
        return []
    return [receipt for receipt in found if receipt] if all(found) else []


def _run_command(held: HeldLease, slot: int) -> Finished:
    source, variables = held.source, {"DINGBUS_SLOT": slot_text(slot)}
    if not source.command:
        return _NO_COMMAND
    env = held.persist(lambda: commands.environment(held.store, variables))
    try:
        finished = commands.run(
            source.command,
            env=env,
            timeout=source.timeout,
            output_limit=limits.BODY_BYTES,
            is_cancelled=held.cancelled.is_set,
        )
    except OSError as error:
        return commands.not_started(error)
    if finished.status is None and held.cancelled.is_set():
        raise Interrupted
    return finished


def _body(finished: Finished) -> bytes:
    ending = ""
    if finished.status != 0:
        gap = "\n" if finished.output[-1:] not in (b"", b"\n") else ""
        ending = f"{gap}[dingbus: the command failed: {finished.describe()}]\n"
        if finished.error_tail:
            ending += f"[dingbus: the end of its standard error]\n{finished.error_tail}\n"
    return events.fitted(finished.output, is_cut=finished.is_cut, ending=ending.encode())
