"""One tick of a recurring source: each slot that it owes makes an event or is skipped.

A slot is first marked as begun, then its event is stored, then it is recorded. After a crash at
any point the next holder finishes it, and the gate sees to it that there is one message.
"""

from dataclasses import replace

from dingbus import logs
from dingbus.errors import DingbusError, RedisAway
from dingbus.model.receipt import Receipt
from dingbus.model.slot_ids import manual_event_id
from dingbus.model.text import counted
from dingbus.runtime import signals
from dingbus.scheduler import catch_up, runs
from dingbus.scheduler.catch_up import Slot
from dingbus.scheduler.events import Event, Output
from dingbus.scheduler.lease import HeldLease
from dingbus.scheduler.poll import poll
from dingbus.store.gate import gate
from dingbus.store.sources.state import Fields, Outcome, Record


def tick(held: HeldLease) -> None:
    state = held.lease.state
    if state.begun:
        _finish(held, Slot(state.begun, state.missed))
    if state.asked:
        event_id = manual_event_id(state.asked)
        _fire(held, Record(state.asked, "manual", 0, event_id=event_id), then={"asked": None})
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
    remark = f"{counted(slot.missed, 'slot')} missed" if says_missed else ""
    outcome: Outcome = "caught_up" if slot.missed else "on_time"
    record = Record(slot.at, outcome, 0, remark, event_id=source.event_id_for(slot.at))
    _fire(held, record, then={"begun": None, "missed": None})


def _fire(held: HeldLease, record: Record, *, then: Fields) -> None:
    record = (poll if held.source.each_line else _make_event)(held, record)
    say = logs.warning if record.outcome in ("failed", "refused") else logs.info
    say("source ran", source=held.source.name, event=record.event_id, outcome=record.outcome)
    # Only now, with all its output stored, may the next run start from this one.
    fields = {**then, "last_success": held.last_success or None}
    held.advance(fields, replace(record, at=held.now()))


def _make_event(held: HeldLease, record: Record) -> Record:
    source = held.source
    if source.command and (known := held.persist(lambda: _known(held, str(record.event_id)))):
        return _deduplicated(record, known)
    finished = runs.run(held, record.slot)
    record = runs.with_errors(record, finished)
    if finished.status != 0:
        record = runs.failed(record, finished)
    elif source.only_failures:
        return replace(record, outcome="empty", detail=runs.joined("succeeded", record.detail))
    elif source.skip_empty and not finished.output.strip():
        return replace(record, outcome="empty")

    event = replace(runs.event(source, record, finished), born=_backdated(held, record.slot))
    result = Output(held).emit([event])
    record = replace(record, message_ids=[receipt.message_id for receipt in result.receipts])
    if result.refusals:
        return replace(record, outcome="refused", detail=result.refusals[0].message)
    if result.spooled:
        return replace(record, detail=runs.joined(record.detail, f"{result.spooled} spooled"))
    if finished.status == 0 and all(each.outcome == "deduplicated" for each in result.receipts):
        return _deduplicated(record, result.receipts)
    return record


def _backdated(held: HeldLease, slot: int) -> int | None:
    """When an older slot of a catch-up counts as made, so that it does not outlive its use."""
    if not (isinstance(held.source.expires, float) and held.source.catch_up == "all"):
        return None
    owed = held.source.schedule.newest(slot, held.lease.taken_at, 1)
    return held.now() - (owed[0] - slot) if owed else None


def _deduplicated(record: Record, receipts: list[Receipt]) -> Record:
    message_ids = [receipt.message_id for receipt in receipts]
    return replace(record, outcome="deduplicated", detail="", message_ids=message_ids)


def _known(held: HeldLease, event_id: str) -> list[Receipt]:
    """The receipts if every recipient has this event, so that the command need not run."""
    try:
        found = gate.peek(held.store, Event(event_id, "", b"").envelopes(held))
    except RedisAway:
        raise
    except DingbusError:  # Only a recipient that lacks the event refuses it.
        return []
    return [receipt for receipt in found if receipt] if all(found) else []
