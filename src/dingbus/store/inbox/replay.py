"""Making new messages from stored ones, through the gate, so that each is made once."""

from collections.abc import Sequence

from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt
from dingbus.model.replay import Outcome, Replayed, event_id_for
from dingbus.store import keys
from dingbus.store.backend.steps import Pages, Steps, command
from dingbus.store.gate import gate
from dingbus.store.inbox import inbox
from dingbus.store.records import Record

# The other refusals would meet every later message too.
_OWN_REFUSALS = ("source_not_allowed", "conflict")


class Run:
    """One replay. An event is copied once for each key, however many copies of it are selected."""

    def __init__(self, key: str, to: str, *, dry_run: bool) -> None:
        self._key, self._to, self._dry_run = key, to, dry_run
        self._met: set[int] = set()  # Only originals that have copies, as only they can recur.

    def copy(self, page: Sequence[Record]) -> Pages[Replayed]:
        """What was done comes before any refusal that stops the rest."""
        chosen = {each.message.id: each for each in page if self._is_first_of_its_event(each)}
        for batch in inbox.in_batches([each.message for each in chosen.values()]):
            outcomes = yield from self._copy_batch([chosen[each.id] for each in batch])
            yield [each for each in outcomes if isinstance(each, Replayed)]
            for outcome in outcomes:
                if isinstance(outcome, DingbusError):
                    raise outcome

    def _is_first_of_its_event(self, record: Record) -> bool:
        original = _original_of(record)
        if original == record.message.id and not record.marks.get("copied"):
            return True
        is_own_copy = record.message.event_id == event_id_for(self._key, original)
        if int(original, 16) in self._met or (is_own_copy and self._is_in_target(record)):
            return False
        self._met.add(int(original, 16))
        return True

    def _is_in_target(self, record: Record) -> bool:
        return record.message.recipient.lower() == self._to.lower()

    def _copy_batch(self, batch: Sequence[Record]) -> Steps[list[Replayed | DingbusError]]:
        """Receipts come first, so that a second run reads no bodies and writes nothing."""
        copies = list(map(self._envelope, batch))
        gate_keys = (gate.gate_key(self._to, each["source"], each["event_id"]) for each in copies)
        receipts = yield from command("MGET", *gate_keys)
        outcomes: dict[str, Replayed | DingbusError] = {}
        new: dict[str, ValidEnvelope] = {}
        for record, copy, receipt in zip(batch, copies, receipts, strict=True):
            if reason := _why_not(record):
                outcomes[record.message.id] = _outcome("skipped", copy, reason=reason)
            elif receipt:
                made = receipt[: keys.ID_LENGTH].decode()
                outcomes[record.message.id] = _outcome("deduplicated", copy, made)
            else:
                new[record.message.id] = copy
        ids = [each.message.id for each in batch]
        if not self._dry_run:
            wanted = [each.message for each in batch if each.message.id in new]
            bodies = {each.id: each.body for each in (yield from inbox.with_bodies.steps(wanted))}
            for message in wanted:
                if (body := bodies.get(message.id)) is None:
                    gone = new.pop(message.id)
                    outcomes[message.id] = _outcome("skipped", gone, reason="It has been purged.")
                else:
                    new[message.id]["body"] = body
        offer = gate.try_each if self._dry_run else gate.accept_each
        answers = yield from offer.steps(list(new.values()))
        outcomes.update(zip(new, map(_from_gate, new.values(), answers), strict=True))
        return [outcomes[each] for each in ids]

    def _envelope(self, record: Record) -> ValidEnvelope:
        """Without the deadline and the supersede key, by which it could vanish or displace news."""
        message, original = record.message, _original_of(record)
        return {
            "recipient": self._to,
            "source": message.source,
            "event_id": event_id_for(self._key, original),
            "subject": message.subject,
            "body": b"",
            "priority": message.priority,
            "at": message.appears_at if message.state == "scheduled" else None,
            "group": message.group,
            "no_wake": not record.asks_for_ding,
            "thread": message.thread if message.sender else "",
            "replay_of": message.id,
            "original": original,
        }


def _original_of(record: Record) -> str:
    return str(record.options.get("original", record.message.id))


def _why_not(record: Record) -> str:
    if record.marks.get("withheld"):
        return "It was not approved, and a replay approves nothing."
    if record.message.kind == "alert":
        return "It is an alert, and only the bus raises those."
    return ""


def _from_gate(copy: ValidEnvelope, answer: gate.Outcome | None) -> Replayed | DingbusError:
    if answer is None:
        return _outcome("new", copy)
    if isinstance(answer, Receipt):
        assert answer.outcome != "done"  # Only a reply's is.
        return _outcome(answer.outcome, copy, answer.message_id, warnings=answer.warnings)
    if answer.code in _OWN_REFUSALS:
        return _outcome("refused", copy, reason=answer.message)
    return answer


def _outcome(
    outcome: Outcome,
    copy: ValidEnvelope,
    message_id: str | None = None,
    *,
    reason: str | None = None,
    warnings: Sequence[str] = (),
) -> Replayed:
    identity = copy["recipient"], copy["source"], copy["event_id"]
    return Replayed(outcome, copy["replay_of"], message_id, *identity, reason, list(warnings))
