"""A provider's JSON, read as leniently as it is written, with each number as it was spelled."""

import json
from typing import Any

from pydantic_core import to_json

from dingbus.errors import InvalidInput
from dingbus.model.text import spell_out_half_pairs


class Number(str):
    """One that an int cannot spell, as its text: as ids, 1.1 and 1.10 name two events."""

    __slots__ = ()


# Python programs write NaN, and shell scripts leave line breaks in strings.
_DECODER = json.JSONDecoder(
    parse_float=Number,
    parse_int=lambda text: Number(text) if text == "-0" else int(text),
    parse_constant=Number,
    strict=False,
)


def parse(data: bytes) -> Any:
    try:
        return _DECODER.decode(spell_out_half_pairs(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InvalidInput("invalid_json", "The JSON is not UTF-8.") from None
    except ValueError as error:
        raise InvalidInput("invalid_json", f"Not valid JSON: {error}.") from None
    except RecursionError:
        raise _too_deep() from None


def as_text(value: Any) -> str:
    """A string as it is, nothing for null, and the rest as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else as_json(value).decode()


def scalar_text(value: object) -> str:
    """A string or a number as text, and nothing for the rest."""
    return as_text(value) if type(value) in (str, int, Number) else ""


def as_json(value: Any) -> bytes:
    try:
        return _written(value)
    except RecursionError:
        raise _too_deep() from None


def _written(value: Any) -> bytes:
    if isinstance(value, dict):
        pairs = [b"%s:%s" % (to_json(key), _written(each)) for key, each in value.items()]
        return b"{%s}" % b",".join(pairs)
    if isinstance(value, list):
        return b"[%s]" % b",".join([_written(each) for each in value])
    return value.encode() if isinstance(value, Number) else to_json(value)


def _too_deep() -> InvalidInput:
    return InvalidInput("invalid_json", "The JSON is nested too deeply to be read.")
