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
# A slot's command can be run again, but a line that was read exists nowhere else.
_LINES = Policy(spools=True, queues_after=1, patience=1, can_wait=True)
_CUT_MARK = f"\n[dingbus: cut at the limit of {limits.BODY_BYTES // 2**20} MiB]\n".encode()


@dataclass(frozen=True)
class Event:
    event_id: str
    subject: str
    body: bytes
    supersede: str | None = None

    def envelopes(self, held: HeldLease) -> list[ValidEnvelope]:
        return [
            {
                "recipient": recipient,
                "source": held.source.name,
                "event_id": self.event_id,
                "subject": shorten(self.subject, limits.SUBJECT_CHARACTERS),
                "body": self.body,
                "supersede": self.supersede,
                "on_conflict": "keep-first",
            }
            for recipient in held.recipients
        ]


@dataclass
class Result:
    unsent: list[ValidEnvelope]
    receipts: list[Receipt] = field(default_factory=list)
    refusals: list[DingbusError] = field(default_factory=list)  # The final ones.
    spooled: int = 0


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
        self._submitter = Submitter(_LINES if held.source.follow else _SLOTS)
        self._outage = logs.Outage(f"storing the lines of {held.source.name}")

    def emit(self, events: Sequence[Event]) -> Result:
        """Returns once every envelope is in an inbox or on this host's disk."""
        result = Result([each for event in events for each in event.envelopes(self._held)])
        try:
            if result.unsent:
                self._held.persist(lambda: self._attempt(result))
        except Interrupted:
            self._spool(result, is_last_chance=True)
        return result

    def _attempt(self, result: Result) -> None:
        """Raises TryAgain while envelopes are left."""
        entries = [(envelope, False) for envelope in result.unsent]
        outcomes = self._submitter.submit(self._held.store, entries)
        if outage := self._submitter.outage:
            self._outage.seen(outage)
        else:
            self._outage.over()
        result.unsent, delay = [], None
        for (envelope, _), outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, Receipt):
                result.receipts.append(outcome)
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
            served = {receipt.recipient.lower() for receipt in result.receipts}
            if not result.spooled and served <= set(map(_key, result.unsent)):
                raise delay
            self._spool(result)

    def _spool(self, result: Result, *, is_last_chance: bool = False) -> None:
        self._submitter.spool.put(result.unsent, "", unwanted=not is_last_chance)
        result.spooled += len(result.unsent)
        result.unsent = []


def _key(envelope: ValidEnvelope) -> str:
    return envelope["recipient"].lower()
