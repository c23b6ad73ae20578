"""The one rule for every producer: through the gate, else into the spool.

The spool is drained first. What the gate then does not take goes to disk as far as the producer's
`Policy` says, and is otherwise its to hear about.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from dingbus import files, settings
from dingbus.errors import DingbusError, RedisAway, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.places import SPOOL_WAITING
from dingbus.store.backend.steps import Steps, locally
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate

if TYPE_CHECKING:
    from dingbus.spool.spool import Spool

T = TypeVar("T")

_BEHIND = "Earlier events for this recipient are still in the spool, and this one follows them."
_SECONDS_BETWEEN_DRAINS = 10


class Policy(NamedTuple):
    spools: bool = False  # While Redis is away.
    # Behind its recipient's spooled events, after draining for this long. That is for roles, whose
    # own drain takes the rest. Any other producer drains the whole spool, and then goes ahead.
    queues_after: float | None = None
    patience: float = 2  # With another process's drain.
    can_wait: bool = False  # For a full inbox, and so leaves room in the spool for others.
    # For Redis's return. Any failure of the whole bus is then an outage, until `outage` is cleared.
    watches: bool = False


# With whether somebody is there to hear a refusal. If not, none may lose the event.
Entry = tuple[ValidEnvelope, bool]


class Submitter:
    """One producer's way in.

    Redis is left alone for as long as it last kept us waiting, so that a time-out is not paid
    again for each event.
    """

    def __init__(self, policy: Policy, warn: Callable[[str], None] = lambda _: None) -> None:
        self.outage: DingbusError | None = None
        self._policy, self._warn = policy, warn
        self._retry_at = math.inf
        self._drain_at = 0.0

    @cached_property
    def spool(self) -> "Spool":
        from dingbus.spool.spool import Spool  # Most emits never need it.

        return Spool(settings.home())

    @cached_property
    def _waiting(self) -> Path:
        return settings.home() / SPOOL_WAITING

    def submit(self, entries: Sequence[Entry]) -> Steps[list[Outcome]]:
        """An outcome for each. Unless it is attended, all but a TryAgain are stored or on disk."""
        can_wait = self._policy.can_wait
        answers = yield from self._unless_away(self._accept(entries))
        outcomes = answers or {}
        batches: dict[tuple[str, bool, str], list[int]] = {}
        for index, (envelope, attended) in enumerate(entries):
            outcome = outcomes.get(index)
            if isinstance(outcome, DingbusError) and not attended:
                outcome = outcomes[index] = yield from self._keep(envelope, outcome)
            if outcome is None:
                reason = (yield from self._away()) if answers is None else _BEHIND
            elif isinstance(outcome, TryAgain) and not (attended or can_wait):
                reason = outcome.message
            else:
                continue
            unwanted = bool(outcome or can_wait)
            batches.setdefault((_key(envelope), unwanted, reason), []).append(index)
        stalled = self._queues(entries) if batches else {}
        for (key, unwanted, reason), indexes in batches.items():
            envelopes = [entries[index][0] for index in indexes]
            try:
                put = yield from self._put(envelopes, reason, stalled.get(key) or unwanted)
                outcomes.update(zip(indexes, put, strict=True))
            except TryAgain as error:
                outcomes.update(dict.fromkeys(indexes, error))
        return [outcomes[index] for index in range(len(entries))]

    def submit_all(self, envelopes: Sequence[ValidEnvelope]) -> Steps[Sequence[Receipt | Spooled]]:
        """One attended event for all of its recipients, or a refusal and none."""
        receipts = yield from self._unless_away(gate.accept_all.steps(envelopes))
        return receipts or (yield from self._put(envelopes, (yield from self._away())))

    def peek(self, envelopes: Sequence[ValidEnvelope]) -> Steps[Sequence[Receipt | Spooled | None]]:
        """What stands for each event already, on the bus or else in the spool."""
        if known := (yield from self._unless_away(gate.peek.steps(envelopes))):
            return known
        reason = yield from self._away()
        return [Spooled(each, reason) if self.spool.holds(each) else None for each in envelopes]

    def _accept(self, entries: Sequence[Entry]) -> Steps[dict[int, Outcome]]:
        """By index, the gate's answers for those that need not follow others into the spool."""
        stalled = self._queues(entries)
        if not all(stalled.values()):
            # Left to the role's own drain, a busy producer would never find the spool empty again.
            yield from locally(self._drain, is_slow=True)
            stalled = self._queues(entries)
        # Behind a recipient that takes nothing, a producer that listens is better told so.
        direct = {
            index: envelope
            for index, (envelope, attended) in enumerate(entries)
            if _key(envelope) not in stalled or (attended and stalled[_key(envelope)])
        }
        return dict(zip(direct, (yield from gate.accept_each.steps(direct.values())), strict=True))

    def _queues(self, entries: Sequence[Entry]) -> dict[str, bool]:
        """The recipients with spooled events to queue behind, and whether each is stalled."""
        if self._policy.queues_after is None:
            return {}
        return self.spool.waiting_for({_key(envelope) for envelope, _ in entries})

    def _unless_away(self, action: Steps[T]) -> Steps[T | None]:
        """None if the spool should take over."""
        policy, started = self._policy, time.monotonic()
        if self.outage and started < self._retry_at:
            return None
        try:
            drains_all = policy.queues_after is None and not policy.can_wait
            if drains_all and started >= self._drain_at and self._may_hold_any():
                yield from locally(self._drain, is_slow=True)
                if self._may_hold_any():  # That cannot move now, so the next events go past it.
                    self._drain_at = time.monotonic() + _SECONDS_BETWEEN_DRAINS
            result = yield from action
        except DingbusError as error:
            if not (policy.spools and (policy.watches or isinstance(error, RedisAway))):
                raise
            self._retry_at = math.inf if policy.watches else 2 * time.monotonic() - started
            self.outage, self._drain_at = error, 0
            return None
        self.outage = None
        return result

    def _drain(self, store: Store) -> None:
        seconds, patience = self._policy.queues_after, self._policy.patience
        try:
            if not store.is_fake:  # It would swallow real events.
                self.spool.drain(store, seconds=seconds, patience=patience)
        except RedisAway:
            raise
        except DingbusError as error:  # What is wrong with others' events must not cost this one.
            self._warn(f"The spool was not drained. {error}")

    def _put(
        self, envelopes: Sequence[ValidEnvelope], reason: str, unwanted: bool = False
    ) -> Steps[list[Spooled]]:
        return locally(lambda _: self.spool.put(envelopes, reason, unwanted=unwanted), is_slow=True)

    def _keep(self, envelope: ValidEnvelope, refusal: DingbusError) -> Steps[DingbusError]:
        """A final refusal stands only once its envelope is on disk."""
        try:
            if not isinstance(refusal, TryAgain):
                keep = partial(self.spool.keep_refused, envelope=envelope, refusal=refusal)
                yield from locally(keep, is_slow=True)
        except DingbusError as error:
            return TryAgain(error.code, error.message)
        return refusal

    def _away(self) -> Steps[str]:
        if self._policy.queues_after is not None:  # A role's producer may be a stranger.
            return "Redis is away; this follows when it returns."
        address = yield from locally(lambda store: store.address)
        return (
            f"Redis at {address} is not available. "
            "The event waits on this host for `dingbus up` or the next `emit`."
        )

    def _may_hold_any(self) -> bool:
        try:
            return bool(files.names_in(self._waiting))
        except OSError:  # It is for the drain to meet and word.
            return True


def _key(envelope: ValidEnvelope) -> str:
    return envelope["recipient"].lower()
