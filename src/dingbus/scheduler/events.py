"""Storing a source's events. Nobody is there to hear a refusal, so none may lose one."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from dingbus import settings
from dingbus.errors import DingbusError, TryAgain
from dingbus.model import limits
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.model.text import shorten
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.spool.spool import Spool
from dingbus.store.gate import gate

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
    receipts: list[Receipt] = field(default_factory=list)
    refusals: list[DingbusError] = field(default_factory=list)  # The final ones.
    spooled: int = 0


def fitted(output: bytes, *, is_cut: bool, ending: bytes = b"") -> bytes:
    """A body within the limit, which says so if it is not all of the output."""
    if not is_cut and len(output) + len(ending) <= limits.BODY_BYTES:
        return output + ending
    return output[: limits.BODY_BYTES - len(_CUT_MARK) - len(ending)] + _CUT_MARK + ending


class Emission:
    """Some events on their way to all of a source's recipients.

    While no recipient can take them the source waits. It does not wait for one among several,
    whose envelopes go to the spool instead.
    """

    def __init__(self, held: HeldLease, events: Sequence[Event]) -> None:
        self._held = held
        self._store = held.store
        self._unsent = [each for event in events for each in event.envelopes(held)]
        self._result = Result()
        self._spool = Spool(settings.home())

    def see_through(self, attempt: Callable[[], None] | None = None) -> Result:
        """Returns once every envelope is in an inbox or on this host's disk."""
        try:
            if self._unsent:
                self._held.persist(attempt or self.attempt)
        except Interrupted:
            self.spool(is_last_chance=True)
        return self._result

    def attempt(self) -> None:
        """Raises TryAgain while envelopes are left."""
        outcomes = list(zip(self._unsent, gate.accept_each(self._store, self._unsent), strict=True))
        self._unsent, delay = [], None
        for envelope, outcome in outcomes:
            try:
                self._settle(envelope, outcome)
            except TryAgain as refusal:
                self._unsent.append(envelope)
                delay = refusal
        if delay:
            served = {receipt.recipient.lower() for receipt in self._result.receipts}
            if not self._result.spooled and served <= set(map(_key, self._unsent)):
                raise delay
            self.spool()

    def spool(self, *, only: Container[str] | None = None, is_last_chance: bool = False) -> None:
        """A source that can wait takes only a share of the spool, and leaves room for webhooks."""
        if chosen := [each for each in self._unsent if only is None or _key(each) in only]:
            self._result.spooled += len(self._spool.put(chosen, "", unwanted=not is_last_chance))
            self._unsent = [each for each in self._unsent if only and _key(each) not in only]

    def _settle(self, envelope: ValidEnvelope, outcome: gate.Outcome) -> None:
        if isinstance(outcome, Receipt):
            self._result.receipts.append(outcome)
        elif isinstance(outcome, TryAgain):
            raise outcome
        else:
            if outcome.code == "recipient_retired":
                self._held.retired |= {_key(envelope)}
            self._spool.keep_refused(self._store, envelope, outcome, limited=True)
            self._result.refusals.append(outcome)


def _key(envelope: ValidEnvelope) -> str:
    return envelope["recipient"].lower()
