"""How outcomes and refusals are spelled in HTTP."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from dingbus.errors import Conflict, DingbusError, InvalidInput, TryAgain
from dingbus.ingress import encodings
from dingbus.ingress.providers.signatures import Unauthorized
from dingbus.spool.outcome import Outcome

_SECONDS_BEFORE_RETRY = 5
_STATUS_OF_CODE = {
    "browser_refused": 403,
    "token_not_allowed": 403,
    "message_held": 403,
    "unknown_route": 404,
    "unknown_message": 404,
    "method_not_allowed": 405,
    "body_too_large": 413,
    "too_many_events": 413,
    "unknown_encoding": 415,
    "rate_limited": 429,
    "inbox_full": 429,
    "too_many_polls": 429,
    **dict.fromkeys(["mail_repeated", "mail_rate", "mail_backlog", "thread_too_long"], 429),
    "extra_missing": 501,
}
_STATUS_OF_KIND = {InvalidInput: 400, Unauthorized: 401, Conflict: 409, TryAgain: 503}


def status_of(error: DingbusError) -> int:
    of_kind = (status for kind, status in _STATUS_OF_KIND.items() if isinstance(error, kind))
    return _STATUS_OF_CODE.get(error.code) or next(of_kind, 422)


def reply(
    status: int, document: Mapping[str, Any], headers: Mapping[str, str] | None = None
) -> Response:
    return Response(to_json(document) + b"\n", status, headers, "application/json")


def receipts(
    outcomes: Sequence[Outcome], *, warnings: Sequence[str] = (), failure: DingbusError | None
) -> Response:
    """202, unless there is a `failure` that the provider must hear of."""
    document: dict[str, Any] = {"receipts": [outcome.to_json() for outcome in outcomes]}
    if warnings:
        document["warnings"] = warnings
    return refusal(failure, **document) if failure else reply(202, document)


def refusal(error: DingbusError, *, status: int | None = None, **more: Any) -> Response:
    status = status or status_of(error)
    headers = {}
    if isinstance(error, TryAgain):
        headers["Retry-After"] = str(error.details.get("retry_after", _SECONDS_BEFORE_RETRY))
    elif status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif status == 405:
        headers["Allow"] = error.details["allow"]
    elif status == 415:
        headers["Accept-Encoding"] = encodings.ACCEPTED
    return reply(status, {**error.to_json(), **more}, headers)


def only(method: str) -> InvalidInput:
    return InvalidInput("method_not_allowed", f"This address takes only {method}.", allow=method)
