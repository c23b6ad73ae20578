"""What a producer hands in, and the one place where it is validated."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from typing import Any, Literal, Required, TypedDict

from dingbus.errors import InvalidInput
from dingbus.model import bodies, limits
from dingbus.model.times import Duration
from dingbus.model.validation import checked

Priority = Literal["low", "normal", "high"]
OnConflict = Literal["refuse", "keep-first"]
Body = str | bytes | dict[Any, Any] | list[Any]  # A dict or a list is stored as JSON.

_AS_JSON = (dict, list)
_MAPPINGS = (dict, Mapping)  # The first is much quicker to test for.


class EnvelopeOptions(TypedDict, total=False):
    subject: str
    priority: Priority
    delay: Duration | None
    at: datetime | str | None
    expires: Duration | datetime | None
    group: str | None
    supersede: str | None
    no_wake: bool
    on_conflict: OnConflict


class Envelope(EnvelopeOptions, total=False):
    """One event for one recipient: a plain dict, as `Bus.emit_many` takes it."""

    recipient: Required[str]
    source: Required[str]
    event_id: Required[str]
    body: Body


class ValidEnvelope(TypedDict, total=False):
    """An envelope that passed `validate`. Options that were not given are absent."""

    recipient: Required[str]
    source: Required[str]
    event_id: Required[str]
    subject: Required[str]
    body: Required[bytes]
    priority: Priority
    delay: float | None
    at: datetime | None
    expires: float | datetime | None
    group: str | None
    supersede: str | None
    no_wake: bool
    on_conflict: OnConflict
    # The rest is set by dingbus, never by a producer.
    born: int  # When a spooled envelope was handed in. Its times count from then.
    thread: str
    forward_of: str
    answers: str  # The message whose result it is.
    replay_of: str
    original: str  # Where a chain of replays began.


def validate(envelope: Mapping[str, Any]) -> ValidEnvelope:
    if isinstance(envelope, _MAPPINGS) and isinstance(body := envelope.get("body"), _AS_JSON):
        envelope = {**envelope, "body": checked("body", bodies.from_value, body)}
    valid = _field_check()(envelope)
    if len(valid["body"]) > limits.BODY_BYTES:
        raise body_too_large()
    if at := valid.get("at"):
        check_times(valid.get("delay"), at, valid.get("expires"))
    return valid


def checked_body(body: Body) -> bytes:
    """For a body with no envelope around it."""
    return validate({"recipient": "any", "source": "any", "event_id": "any", "body": body})["body"]


def check_times(delay: object, at: datetime | None, expires: object) -> None:
    if at and delay is not None:
        raise InvalidInput("invalid_input", "Give delay or at, not both.")
    if at and isinstance(expires, datetime) and expires <= at:
        raise InvalidInput(
            "invalid_input", "expires: must be later than at, or it would never appear."
        )


@cache
def _field_check() -> Callable[[Mapping[str, Any]], ValidEnvelope]:
    from dingbus.model.envelope_schema import check  # Slow to import, and readers need none.

    return check


def body_too_large() -> InvalidInput:
    return InvalidInput(
        "body_too_large",
        f"The body is over the limit of {limits.BODY_BYTES // 2**20} MiB. "
        "Keep it elsewhere and send its location.",
    )


def from_json(document: object, defaults: Mapping[str, Any]) -> ValidEnvelope:
    """Validate an envelope as it is spelled in JSON, where there are numbers but no bytes."""
    if not isinstance(document, dict):
        raise InvalidInput(
            "invalid_input",
            'An envelope is one JSON object, like {"recipient": …, "source": …, "event_id": …}.',
        )
    given = {key.strip().lower().replace("-", "_"): value for key, value in document.items()}
    if len(given) < len(document):
        raise InvalidInput("invalid_input", "A key appears in two spellings. Keep one.")
    given = {key: value for key, value in given.items() if value is not None}
    for key in ("event_id", "supersede", "subject", "group"):
        if type(given.get(key)) is int:
            given[key] = str(given[key])
    if "body_base64" in given:
        given["body"] = _from_base64(given.pop("body_base64"))
    elif not isinstance(given.get("body", ""), str):
        from pydantic_core import to_json

        given["body"] = to_json(given["body"])
    if "at" in given or "delay" in given:
        given = {"at": None, "delay": None, **given}  # Either replaces both defaults.
    return validate({**defaults, **given})


def _from_base64(text: Any) -> bytes:
    try:
        return bodies.from_base64(text)
    except (ValueError, TypeError):
        raise InvalidInput("invalid_input", "body_base64: is not valid base64.") from None
