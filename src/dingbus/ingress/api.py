"""`POST /v1/events`: envelopes from producers that hold a token and no Redis password."""

import codecs
import io
from itertools import islice
from typing import Any

from starlette.responses import Response

from dingbus.errors import DingbusError, InvalidInput, or_refusal
from dingbus.ingress import replies
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.intake import Intake
from dingbus.ingress.providers.request import Request, malformed
from dingbus.ingress.tokens import Holder
from dingbus.ingress.webhook import log_outcomes
from dingbus.model.envelope import ValidEnvelope, from_json
from dingbus.model.receipt import Receipt
from dingbus.model.route import Token
from dingbus.model.validation import parse_json
from dingbus.operations import guests
from dingbus.spool.outcome import Outcome

_MOST_ENVELOPES = 10_000


def check_may_emit(token: Token) -> None:
    if token.acts_as and not token.sources:
        raise guests.not_allowed("emit events", "sources")


async def answer(intake: Intake, bodies: Bodies, holder: Holder, request: Request) -> Response:
    """An answer for each envelope. As with `emit --batch`, the worst sets the status."""
    await bodies.unpack(request)
    items = [or_refusal(_envelope, each, holder.token) for each in _documents(request.body)]
    valid = [item for item in items if isinstance(item, dict)]
    stored = iter(await intake.submit(valid, attended=True))
    outcomes: list[Outcome] = [next(stored) if isinstance(i, dict) else i for i in items]
    log_outcomes(outcomes, token=holder.name)
    if guest := guests.guest_of(holder.token):
        outcomes = [_as_told(guest, each) for each in outcomes]
    refusals = [each for each in outcomes if isinstance(each, DingbusError)]
    worst = max(refusals, key=lambda refusal: refusal.exit_status, default=None)
    return replies.receipts(outcomes, failure=worst)


def _as_told(guest: guests.Guest, outcome: Outcome) -> Outcome:
    if isinstance(outcome, DingbusError):
        return guest.as_told(outcome)
    return guests.discreet(outcome) if isinstance(outcome, Receipt) else outcome


def _documents(body: bytes) -> list[Any]:
    """One JSON object, an array, or JSON Lines, where a refusal stands in for a bad line."""
    whole = or_refusal(parse_json, body)
    if isinstance(whole, InvalidInput):
        lines = filter(bytes.strip, io.BytesIO(body.removeprefix(codecs.BOM_UTF8)))
        documents = [or_refusal(parse_json, line) for line in islice(lines, _MOST_ENVELOPES + 1)]
        if not documents:
            raise malformed("The body is empty. Send envelopes as JSON Lines.")
        if not any(isinstance(each, dict) for each in documents):
            raise whole
    else:
        documents = whole if isinstance(whole, list) else [whole]
    if len(documents) > _MOST_ENVELOPES:
        raise InvalidInput(
            "too_many_events",
            f"One request takes up to {_MOST_ENVELOPES:,} envelopes. Send several requests.",
        )
    return documents


def _envelope(document: Any, token: Token) -> ValidEnvelope:
    if isinstance(document, DingbusError):
        raise document
    envelope = from_json(document, {})
    if not token.allows_recipient(envelope["recipient"]):
        raise guests.not_allowed(f"send to {envelope['recipient']}", "recipients")
    if not token.allows_source(envelope["source"]):
        raise guests.not_allowed(f"use the source {envelope['source']}", "sources")
    return envelope
