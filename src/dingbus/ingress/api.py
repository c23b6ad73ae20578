"""`POST /v1/events`: envelopes from producers that hold a token and no Redis password."""

import codecs
import io
from collections.abc import Mapping
from itertools import islice
from typing import Any

from starlette.responses import Response

from dingbus.errors import DingbusError, InvalidInput, Refused, or_refusal
from dingbus.ingress import checks, replies
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.intake import Intake
from dingbus.ingress.providers.request import Request, malformed
from dingbus.ingress.providers.signatures import Unauthorized, has_token
from dingbus.ingress.webhook import log_outcomes
from dingbus.model.envelope import ValidEnvelope, from_json
from dingbus.model.route import Token
from dingbus.model.validation import parse_json
from dingbus.spool.outcome import Outcome

_MOST_ENVELOPES = 10_000


class Api:
    def __init__(self, tokens: Mapping[str, tuple[Token, list[bytes]]], intake: Intake) -> None:
        self._tokens, self._intake = tokens, intake

    def authenticate(self, request: Request) -> str:
        """The token's name. It needs only the headers, so a stranger's body is never read."""
        for name, (_, secrets) in self._tokens.items():
            if any(has_token(request, secret) for secret in secrets):
                return name
        if not all(secrets for _, secrets in self._tokens.values()):  # It may be that one.
            raise checks.no_secret_yet()
        raise Unauthorized(
            "bad_token", "Send `Authorization: Bearer …` with a token that dingbus.toml declares."
        )

    async def answer(self, bodies: Bodies, name: str, request: Request) -> Response:
        """An answer for each envelope. As with `emit --batch`, the worst sets the status."""
        token = self._tokens[name][0]
        await bodies.unpack(request)
        items = [or_refusal(_envelope, each, token) for each in _documents(request.body)]
        valid = [item for item in items if isinstance(item, dict)]
        stored = iter(await self._intake.submit(valid, attended=True))
        outcomes: list[Outcome] = [next(stored) if isinstance(i, dict) else i for i in items]
        log_outcomes(outcomes, token=name)
        refusals = [each for each in outcomes if isinstance(each, DingbusError)]
        worst = max(refusals, key=lambda refusal: refusal.exit_status, default=None)
        return replies.receipts(outcomes, failure=worst)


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
        raise _not_allowed(f"send to {envelope['recipient']}", "recipients")
    if not token.allows_source(envelope["source"]):
        raise _not_allowed(f"use the source {envelope['source']}", "sources")
    return envelope


def _not_allowed(what: str, key: str) -> Refused:
    return Refused(
        "token_not_allowed", f"This token may not {what}. Its `{key}` in dingbus.toml can allow it."
    )
