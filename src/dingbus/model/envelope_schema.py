"""The rules for an envelope's fields.

They are written for pydantic's core directly: importing pydantic and building a model class would
double the start-up of every `emit` process.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from dingbus.model import limits
from dingbus.model.names import check_identifier, check_name, check_source
from dingbus.model.times import parse_duration, parse_expiry, parse_storable_time
from dingbus.model.validation import invalid, lowered


def _text(rule: Callable[[str], str]) -> schema.CoreSchema:
    return schema.no_info_after_validator_function(rule, schema.str_schema())


def _choice(*choices: str) -> schema.CoreSchema:
    return schema.no_info_before_validator_function(lowered, schema.literal_schema(list(choices)))


def _optional(kind: schema.CoreSchema) -> schema.TypedDictField:
    return schema.typed_dict_field(kind, required=False)


def _parsed(parse: Callable[[object], object]) -> schema.TypedDictField:
    return _optional(schema.nullable_schema(schema.no_info_plain_validator_function(parse)))


def _empty_by_default(kind: schema.CoreSchema, empty: object) -> schema.TypedDictField:
    return _optional(schema.with_default_schema(kind, default=empty))


_FIELDS = {
    # A producer names the same few recipients and sources again and again.
    "recipient": schema.typed_dict_field(_text(lru_cache(check_name))),
    "source": schema.typed_dict_field(_text(lru_cache(check_source))),
    "event_id": schema.typed_dict_field(_text(check_identifier)),
    "subject": _empty_by_default(schema.str_schema(max_length=limits.SUBJECT_CHARACTERS), ""),
    "body": _empty_by_default(schema.bytes_schema(), b""),
    "priority": _optional(_choice("low", "normal", "high")),
    "delay": _parsed(parse_duration),
    "at": _parsed(parse_storable_time),
    "expires": _parsed(parse_expiry),
    "group": _optional(schema.nullable_schema(_text(check_identifier))),
    "supersede": _optional(schema.nullable_schema(_text(check_identifier))),
    "no_wake": _optional(schema.bool_schema()),
    "on_conflict": _optional(_choice("refuse", "keep-first")),
}
_VALIDATOR = SchemaValidator(schema.typed_dict_schema(_FIELDS, extra_behavior="forbid"))


def check(envelope: Mapping[str, Any]) -> Any:
    try:
        return _VALIDATOR.validate_python(envelope)
    except ValidationError as error:
        raise invalid(error, _FIELDS) from None
