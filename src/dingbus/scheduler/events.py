"""Storing a source's events. Nobody is there to hear a refusal, so none may lose one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dingbus import logs
from dingbus.errors import DingbusError, TryAgain
from dingbus.model import limits
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt
from dingbus.model.text import shorten
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.spool.outcome import Spooled
from dingbus.spool.submitter import Policy, Submitter

_SLOTS = Policy(can_wait=True)
# A slot's command can be run again, but a line that was read may exist nowhere else.
_LINES = Policy(spools=True, queues_after=1, patience=1, can_wait=True)
_CUT_MARK = f"\n[dingbus: cut at the limit of {limits.BODY_BYTES // 2**20} MiB]\n".encode()


@dataclass(frozen=True)
class Event:
    event_id: str
    subject: str
    body: bytes
    supersede: str | None = None  # Instead of the source's.
    born: int | None = None

    def envelopes(self, held: HeldLease) -> list[ValidEnvelope]:
        envelope = held.template.copy()
        envelope["event_id"], envelope["body"] = self.event_id, self.body
        envelope["subject"] = shorten(self.subject, limits.SUBJECT_CHARACTERS)
        if self.supersede:
            envelope["supersede"] = self.supersede
        if self.born:
            envelope["born"] = self.born
        return [{**envelope, "recipient": recipient} for recipient in held.recipients]


@dataclass
class Result:
    unsent: list[ValidEnvelope]
    receipts: list[Receipt] = field(default_factory=list)
    refusals: list[DingbusError] = field(default_factory=list)  # The final ones.
    spooled: int = 0
    served: set[str] = field(default_factory=set)  # Who took any of them, or needed none.


def fitted(output: bytes, *, is_cut: bool, ending: bytes = b"") -> bytes:
    """A body within the limit, which says so if it is not all of the output."""
    if not is_cut and len(output) + len(ending) <= limits.BODY_BYTES:
        return output + ending
    return output[: limits.BODY_BYTES - len(_CUT_MARK) - len(ending)] + _CUT_MARK + ending


class Output:
    """Where a source's events go: to all of its recipients.

    While no recipient can take them the source waits. It does not wait for one among several,
    whose envelopes go to the spool instead.
    """

    def __init__(self, held: HeldLease) -> None:
        self._held = held
        has_lines = held.source.follow or held.source.each_line
        self._submitter = Submitter(_LINES if has_lines else _SLOTS)
        self._outage = logs.Outage(f"storing the lines of {held.source.name}")

    def emit(self, events: Sequence[Event]) -> Result:
        return self.submit([each for event in events for each in event.envelopes(self._held)])

    def submit(self, envelopes: list[ValidEnvelope]) -> Result:
        """Returns once every envelope is in an inbox or on this host's disk."""
        result = Result(envelopes)
        result.served = {name.lower() for name in self._held.recipients} - set(map(_key, envelopes))
        try:
            if result.unsent:
                self._held.persist(lambda: self._attempt(result))
        except Interrupted:
            self._spool(result, is_last_chance=True)
        return result

    def waiting(self) -> set[tuple[str, str]]:
        """The source's events in the spool, as the recipient in lower case and the event id."""
        spool, source = self._submitter.spool, self._held.source
        return {
            (name, envelope["event_id"])
            for name in spool.waiting_for(map(str.lower, source.to))
            for envelope in spool.envelopes_for(name)
            if envelope["source"] == source.name
        }

    def _attempt(self, result: Result) -> None:
        """Raises TryAgain while envelopes are left."""
        entries = [(envelope, False) for envelope in result.unsent]
        outcomes = self._held.store.run(self._submitter.submit(entries))
        if outage := self._submitter.outage:
            self._outage.seen(outage)
        else:
            self._outage.over()
        result.unsent, delay = [], None
        for (envelope, _), outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, Receipt):
                result.receipts.append(outcome)
                result.served.add(_key(envelope))
            elif isinstance(outcome, Spooled):
                result.spooled += 1
            elif isinstance(outcome, TryAgain):
                result.unsent.append(envelope)
                delay = outcome
            else:
                result.refusals.append(outcome)
                if outcome.code == "recipient_retired":
                    self._held.retired |= {_key(envelope)}
        if delay:
            if not result.spooled and result.served <= set(map(_key, result.unsent)):
                raise delay
            self._spool(result)

    def _spool(self, result: Result, *, is_last_chance: bool = False) -> None:
        self._submitter.spool.put(result.unsent, "", unwanted=not is_last_chance)
        result.spooled += len(result.unsent)
        result.unsent = []


def _key(envelope: ValidEnvelope) -> str:
    return envelope["recipient"].lower()
