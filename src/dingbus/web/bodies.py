"""How a body is shown: only its start, and indented if it is JSON."""

import json
from dataclasses import dataclass

from pydantic_core import from_json

from dingbus.model.text import decode

BYTES_SHOWN = 64_000

# Deep nesting turns into mostly spaces.
_LONGEST_INDENTED = 5 * BYTES_SHOWN


@dataclass(frozen=True)
class Shown:
    text: str
    is_json: bool
    is_cut: bool


def show(start: bytes, size: int) -> Shown:
    is_cut = len(start) < size
    indented = _indented(start, is_cut=is_cut)
    if indented and len(indented) <= _LONGEST_INDENTED:
        return Shown(indented, True, is_cut)
    return Shown(decode(start).replace("\r\n", "\n"), False, is_cut)


def _indented(start: bytes, *, is_cut: bool) -> str | None:
    try:
        value = from_json(start, allow_inf_nan=False)
    except ValueError as error:
        # Partial parsing ignores whatever follows a value, so it is only for JSON that ends early.
        if not (is_cut and str(error).startswith("EOF")):
            return None
        try:
            value = from_json(start, allow_partial="trailing-strings")
        except ValueError:
            return None
    is_nested = isinstance(value, dict | list)
    return json.dumps(value, indent=2, ensure_ascii=False) if is_nested else None
