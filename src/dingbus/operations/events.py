"""Emitting events. With a `Submitter` they pass the spool, and otherwise go straight in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dingbus.errors import DingbusError, or_refusal
from dingbus.model.envelope import ValidEnvelope, validate
from dingbus.model.receipt import Receipt
from dingbus.model.times import Duration, parse_wait
from dingbus.model.validation import checked
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.submitter import Submitter
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.gate import gate

# An envelope without these is quicker to check and to store.
_DEFAULTS = {
    "priority": "normal",
    "delay": None,
    "at": None,
    "expires": None,
    "group": None,
    "supersede": None,
    "no_wake": False,
    "on_conflict": "refuse",
}


@operation
def emit(
    recipients: Sequence[str], *, via: Submitter | None, wait: Duration | None, **fields: Any
) -> Steps[Sequence[Receipt | Spooled]]:
    """One event for all the recipients, or a refusal and none."""
    seconds = None if wait is None else checked("wait", parse_wait, wait)
    envelopes = envelopes_for(recipients, fields)
    outcomes: Sequence[Receipt | Spooled]
    if via:
        outcomes = yield from via.submit_all(envelopes)
    elif len(envelopes) == 1:  # The gate then checks it only once.
        outcomes = [(yield from gate.accept.steps(envelopes[0]))]
    else:
        outcomes = yield from gate.accept_all.steps(envelopes)
    yield from await_dings.steps(outcomes, seconds)
    return outcomes


@operation
def emit_to_one(
    recipient: str, fields: Mapping[str, Any], *, via: Submitter | None, wait: Duration | None
) -> Steps[Receipt | Spooled]:
    if via is None and wait is None:
        return gate.accept.steps(_envelope_for(recipient, fields))
    return _only(emit.steps([recipient], via=via, wait=wait, **fields))


def _only(outcomes: Steps[Sequence[Receipt | Spooled]]) -> Steps[Receipt | Spooled]:
    return (yield from outcomes)[0]


@operation
def emit_many(
    envelopes: Iterable[Mapping[str, Any]], *, via: Submitter | None
) -> Steps[Sequence[Outcome]]:
    return emit_checked.steps((or_refusal(validate, each) for each in envelopes), via=via)


@operation
def emit_checked(
    items: Iterable[ValidEnvelope | DingbusError],
    *,
    via: Submitter | None,
    wait: float | None = None,
) -> Steps[Sequence[Outcome]]:
    """An outcome for each item; a refusal is its own. Raises only if the whole bus is unusable."""
    outcomes: Sequence[Outcome]
    if via:
        listed = list(items)
        entries = [(item, True) for item in listed if isinstance(item, dict)]
        stored = iter((yield from via.submit(entries)))
        outcomes = [next(stored) if isinstance(item, dict) else item for item in listed]
    else:
        outcomes = yield from gate.accept_valid.steps(items)
    yield from await_dings.steps(outcomes, wait)
    return outcomes


@operation
def await_dings(outcomes: Iterable[Outcome], seconds: float | None) -> Steps[None]:
    if seconds is not None and (stored := [o for o in outcomes if isinstance(o, Receipt)]):
        from dingbus.store.inbox import waits  # Most emits do not wait, and start sooner for it.

        yield from waits.wait_for_dings.steps(stored, seconds)


def envelopes_for(recipients: Sequence[str], fields: Mapping[str, Any]) -> list[ValidEnvelope]:
    envelopes = [_envelope_for(name, fields) for name in recipients]
    return list({each["recipient"].lower(): each for each in envelopes}.values())


def _envelope_for(recipient: str, fields: Mapping[str, Any]) -> ValidEnvelope:
    given = {key: value for key, value in fields.items() if _DEFAULTS.get(key, ...) != value}
    given["recipient"] = recipient
    return validate(given)
