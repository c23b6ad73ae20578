"""What a producer hands in, and the one place where it is validated.

The schema is written for pydantic's core directly: building a model class would add a third to
the start-up of every `emit` process.
"""

import binascii
from collections.abc import Callable, Mapping
from typing import Any, Literal, Required, TypedDict, cast

from pydantic_core import SchemaValidator, ValidationError, to_json
from pydantic_core import core_schema as schema

from dingbus.errors import InvalidInput
from dingbus.model import limits
from dingbus.model.names import check_identifier, check_name, check_source
from dingbus.model.times import Duration, parse_positive_duration
from dingbus.model.validation import invalid, lowered

Priority = Literal["low", "normal", "high"]
OnConflict = Literal["refuse", "keep-first"]


class Envelope(TypedDict, total=False):
    """One event for one recipient: a plain dict, as `Bus.emit_many` takes it."""

    recipient: Required[str]
    source: Required[str]
    event_id: Required[str]
    subject: str
    body: str | bytes
    priority: Priority
    expires: Duration | None
    supersede: str | None
    no_wake: bool
    on_conflict: OnConflict


class ValidEnvelope(TypedDict, total=False):
    """An envelope that passed `validate`. Options that were not given are absent."""

    recipient: Required[str]
    source: Required[str]
    event_id: Required[str]
    subject: Required[str]
    body: Required[bytes]
    priority: Priority
    expires: float | None
    supersede: str | None
    no_wake: bool
    on_conflict: OnConflict
    # The rest is set by dingbus, never by a producer.
    born: int  # When a delayed envelope was handed in; `expires` and `supersede` count from it.
    thread: str
    forward_of: str


def _text(rule: Callable[[str], str]) -> schema.CoreSchema:
    return schema.no_info_after_validator_function(rule, schema.str_schema())


def _choice(*choices: str) -> schema.CoreSchema:
    return schema.no_info_before_validator_function(lowered, schema.literal_schema(list(choices)))


def _optional(kind: schema.CoreSchema) -> schema.TypedDictField:
    return schema.typed_dict_field(kind, required=False)


def _empty_by_default(kind: schema.CoreSchema, empty: object) -> schema.TypedDictField:
    return _optional(schema.with_default_schema(kind, default=empty))


_FIELDS = {
    "recipient": schema.typed_dict_field(_text(check_name)),
    "source": schema.typed_dict_field(_text(check_source)),
    "event_id": schema.typed_dict_field(_text(check_identifier)),
    "subject": _empty_by_default(schema.str_schema(max_length=limits.SUBJECT_CHARACTERS), ""),
    "body": _empty_by_default(schema.bytes_schema(), b""),
    "priority": _optional(_choice("low", "normal", "high")),
    "expires": _optional(
        schema.nullable_schema(schema.no_info_plain_validator_function(parse_positive_duration))
    ),
    "supersede": _optional(schema.nullable_schema(_text(check_identifier))),
    "no_wake": _optional(schema.bool_schema()),
    "on_conflict": _optional(_choice("refuse", "keep-first")),
}
_VALIDATOR = SchemaValidator(schema.typed_dict_schema(_FIELDS, extra_behavior="forbid"))


def validate(envelope: Mapping[str, Any]) -> ValidEnvelope:
    try:
        valid = cast(ValidEnvelope, _VALIDATOR.validate_python(envelope))
    except ValidationError as error:
        raise invalid(error, _FIELDS) from None
    if len(valid["body"]) > limits.BODY_BYTES:
        raise body_too_large()
    return valid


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
    for key in ("event_id", "supersede", "subject"):
        if type(given.get(key)) is int:
            given[key] = str(given[key])
    if "body_base64" in given:
        given["body"] = _from_base64(given.pop("body_base64"))
    elif not isinstance(given.get("body", ""), str):
        given["body"] = to_json(given["body"])
    return validate({**defaults, **given})


def _from_base64(text: Any) -> bytes:
    try:
        return binascii.a2b_base64("".join(str.split(text)), strict_mode=True)
    except (ValueError, TypeError):
        raise InvalidInput("invalid_input", "body_base64: is not valid base64.") from None
