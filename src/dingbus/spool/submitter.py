"""The one rule for every producer: through the gate, else into the spool.

The spool is drained first. What the gate then does not take goes to disk as far as the producer's
`Policy` says, and is otherwise its to hear about.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from dingbus.errors import DingbusError, RedisAway, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.places import SPOOL_WAITING
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate

if TYPE_CHECKING:
    from dingbus.spool.spool import Spool

T = TypeVar("T")

_BEHIND = "Earlier events for this recipient are still in the spool, and this one follows them."
_SECONDS_BETWEEN_DRAINS = 10


class Policy(NamedTuple):
    spools: bool = False  # While Redis is away.
    queues: bool = False  # Behind its recipient's spooled events, which a role is there to drain.
    attended: bool = True  # Somebody hears a refusal. Otherwise none may lose an event.
    can_wait: bool = False  # For a full inbox, and so leaves room in the spool for others.


Entry = tuple[ValidEnvelope, Policy]


class Submitter:
    """Remembers an outage, so that a time-out is not paid again for each event.

    Redis is left alone for as long as it kept us waiting. If somebody `watches` for its return,
    any failure of the whole bus is an outage, which lasts until they clear `outage`.

    The whole spool is drained before an event. A role, which has a drain of its own, does it only
    for an event that would otherwise queue, and for `drain_seconds`. `patience` is `Spool.drain`'s.
    """

    def __init__(
        self,
        home: Path,
        *,
        drain_seconds: float | None = None,
        patience: float = 2,
        watches: bool = False,
        warn: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.outage: DingbusError | None = None
        self._home, self._watches, self._warn = home, watches, warn
        self._drain_seconds, self._patience = drain_seconds, patience
        self._retry_at = math.inf
        self._drain_at = 0.0

    @cached_property
    def spool(self) -> "Spool":
        from dingbus.spool.spool import Spool  # Most emits never need it.

        return Spool(self._home)

    def submit(self, store: Store, entries: Sequence[Entry]) -> list[Outcome]:
        """An outcome for each. Unless it is attended, all but a TryAgain are stored or on disk."""
        queued = {_key(envelope) for envelope, policy in entries if policy.queues}
        spools = all(policy.spools for _, policy in entries)
        answers = self._unless_away(store, lambda: self._accept(store, entries, queued), spools)
        outcomes = answers or {}
        files: dict[tuple[str, bool, str], list[int]] = {}
        for index, (envelope, policy) in enumerate(entries):
            outcome = outcomes.get(index)
            if isinstance(outcome, DingbusError) and not policy.attended:
                outcome = outcomes[index] = self._keep(store, envelope, outcome)
            if outcome is None:
                reason = _away(store, policy) if answers is None else _BEHIND
            elif isinstance(outcome, TryAgain) and not (policy.attended or policy.can_wait):
                reason = outcome.message
            else:
                continue
            unwanted = bool(outcome or policy.can_wait)
            files.setdefault((_key(envelope), unwanted, reason), []).append(index)
        stalled = self.spool.waiting_for(queued) if files else {}
        for (key, unwanted, reason), indexes in files.items():
            envelopes = [entries[index][0] for index in indexes]
            try:
                put = self.spool.put(envelopes, reason, unwanted=unwanted or bool(stalled.get(key)))
                outcomes.update(zip(indexes, put, strict=True))
            except TryAgain as error:
                outcomes.update(dict.fromkeys(indexes, error))
        return [outcomes[index] for index in range(len(entries))]

    def submit_all(
        self, store: Store, envelopes: Sequence[ValidEnvelope], policy: Policy
    ) -> Sequence[Receipt | Spooled]:
        """One attended event for all of its recipients, or a refusal and none."""
        receipts = self._unless_away(
            store, lambda: gate.accept_all(store, envelopes), policy.spools
        )
        return receipts or self.spool.put(envelopes, _away(store, policy))

    def peek(
        self, store: Store, envelopes: Sequence[ValidEnvelope], policy: Policy
    ) -> Sequence[Receipt | Spooled | None]:
        """What stands for each event already, on the bus or else in the spool."""
        return self._unless_away(store, lambda: gate.peek(store, envelopes), policy.spools) or [
            Spooled(each, _away(store, policy)) if self.spool.holds(each) else None
            for each in envelopes
        ]

    def _accept(
        self, store: Store, entries: Sequence[Entry], queued: set[str]
    ) -> dict[int, Outcome]:
        """By index, the gate's answers for those that need not follow others into the spool."""
        stalled = self.spool.waiting_for(queued) if queued else {}
        if not all(stalled.values()):
            # Left to a role's own drain, a busy producer would never find the spool empty again.
            self._drain(store)
            stalled = self.spool.waiting_for(queued)
        # Behind a recipient that takes nothing, a producer that listens is better told so.
        direct = {
            index: envelope
            for index, (envelope, policy) in enumerate(entries)
            if _key(envelope) not in stalled or (policy.attended and stalled[_key(envelope)])
        }
        return dict(zip(direct, gate.accept_each(store, direct.values()), strict=True))

    def _unless_away(self, store: Store, action: Callable[[], T], spools: bool) -> T | None:
        """None if the spool should take over."""
        started = time.monotonic()
        if spools and self.outage and started < self._retry_at:
            return None
        try:
            if self._drain_seconds is None and started >= self._drain_at and self._may_hold_any():
                self._drain(store)
                # What is left cannot move now, and need not be tried before each event.
                self._drain_at = time.monotonic() + _SECONDS_BETWEEN_DRAINS * self._may_hold_any()
            result = action()
        except DingbusError as error:
            if not (spools and (self._watches or isinstance(error, RedisAway))):
                raise
            self._retry_at = math.inf if self._watches else 2 * time.monotonic() - started
            self.outage, self._drain_at = error, 0
            return None
        self.outage = None
        return result

    def _drain(self, store: Store) -> None:
        try:
            # A fake bus would swallow real events.
            if not store.is_fake:
                self.spool.drain(store, seconds=self._drain_seconds, patience=self._patience)
        except RedisAway:
            raise
        except DingbusError as error:  # What is wrong with others' events must not cost this one.
            self._warn(f"The spool was not drained. {error}")

    def _may_hold_any(self) -> bool:
        try:
            return any((self._home / SPOOL_WAITING).iterdir())
        except OSError as error:  # Any other error is for the drain to meet and word.
            return not isinstance(error, FileNotFoundError)

    def _keep(self, store: Store, envelope: ValidEnvelope, refusal: DingbusError) -> DingbusError:
        """A final refusal stands only once its envelope is on disk."""
        try:
            if not isinstance(refusal, TryAgain):
                self.spool.keep_refused(store, envelope, refusal)
        except DingbusError as error:
            return TryAgain(error.code, error.message)
        return refusal


def _away(store: Store, policy: Policy) -> str:
    if policy.queues:  # Its producer may be a stranger.
        return "Redis is away; this follows when it returns."
    return (
        f"Redis at {store.address} is not available. "
        "The event waits on this host for `dingbus up` or the next `emit`."
    )


def _key(envelope: ValidEnvelope) -> str:
    return envelope["recipient"].lower()
