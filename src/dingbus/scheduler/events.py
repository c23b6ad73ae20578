"""Storing a source's events. Nobody is there to hear a refusal, so none may lose one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dingbus import limits, settings
from dingbus.envelope import ValidEnvelope
from dingbus.errors import DingbusError, TryAgain
from dingbus.ingress.spool import Spool
from dingbus.message import Receipt
from dingbus.scheduler.holding import Holding, Interrupted
from dingbus.source import Source
from dingbus.store import gate
from dingbus.store.connection import Store
from dingbus.text import shorten

_CUT_MARK = f"\n[dingbus: cut at the limit of {limits.BODY_BYTES // 2**20} MiB]\n".encode()


@dataclass(frozen=True)
class Event:
    event_id: str
    subject: str
    body: bytes
    supersede: str | None = None

    def envelopes(self, source: Source) -> list[ValidEnvelope]:
        return [
            {
                "recipient": recipient,
                "source": source.name,
                "event_id": self.event_id,
                "subject": shorten(self.subject, limits.SUBJECT_CHARACTERS),
                "body": self.body,
                "supersede": self.supersede,
                "on_conflict": "keep-first",
            }
            for recipient in source.to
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


def emit(holding: Holding, events: Sequence[Event]) -> Result:
    """Returns once every envelope is in an inbox or on this host's disk.

    While no recipient can take them the source waits. It does not wait for one among several,
    whose envelopes go to the spool instead.
    """
    envelopes = [envelope for event in events for envelope in event.envelopes(holding.source)]
    emission = _Emission(holding.store, envelopes)
    try:
        if envelopes:
            holding.persist(emission.attempt)
    except Interrupted:
        emission.spool("The worker stopped.")
    return emission.result


class _Emission:
    def __init__(self, store: Store, envelopes: list[ValidEnvelope]) -> None:
        self.unsent = envelopes
        self.result = Result()
        self._store = store
        self._spool = Spool(settings.home())

    def attempt(self) -> None:
        """Raises TryAgain while envelopes are left."""
        outcomes = list(zip(self.unsent, gate.admit_each(self._store, self.unsent), strict=True))
        self.unsent, delay = [], None
        for envelope, outcome in outcomes:
            try:
                self._settle(envelope, outcome)
            except TryAgain as refusal:
                self.unsent.append(envelope)
                delay = refusal
        if delay:
            served = {receipt.recipient.lower() for receipt in self.result.receipts}
            if served <= {envelope["recipient"].lower() for envelope in self.unsent}:
                raise delay
            self.spool(delay.message, unwanted=True)

    def spool(self, reason: str, *, unwanted: bool = False) -> None:
        self.result.spooled = len(self._spool.put(self.unsent, reason, unwanted=unwanted))

    def _settle(self, envelope: ValidEnvelope, outcome: gate.Outcome) -> None:
        if isinstance(outcome, Receipt):
            self.result.receipts.append(outcome)
        elif isinstance(outcome, TryAgain):
            raise outcome
        else:
            self._spool.keep_refused(self._store, envelope, outcome)
            self.result.refusals.append(outcome)
