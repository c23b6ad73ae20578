"""A body in JSON, which has no bytes: `body` for UTF-8, and `body_base64` for anything else."""

import binascii
from typing import Any

from dingbus.model import limits
from dingbus.model.text import decode


def to_json(body: bytes) -> dict[str, Any]:
    """The one key that holds the body exactly."""
    try:
        return {"body": body.decode()}
    except UnicodeDecodeError:
        return {"body_base64": binascii.b2a_base64(body, newline=False).decode()}


def shown(body: bytes | None) -> dict[str, Any]:
    """For a reader: always `body`, and `body_base64` too where that is not exact."""
    if body is None:
        return {}
    exact = to_json(body)
    return exact if "body" in exact else {"body": decode(body), **exact}


def from_value(value: object) -> object:
    """A dict or a list becomes JSON, and the rest stays as it is. Raises ValueError."""
    if not isinstance(value, dict | list):
        return value
    from pydantic_core import to_json

    try:
        return to_json(value, inf_nan_mode="null")
    except ValueError as error:
        raise ValueError(f"cannot be written as JSON ({error})") from None


def start_of(output: bytes) -> bytes:
    """As much of a handler's output as a result keeps. Text is not cut inside a character."""
    if len(output) < limits.OUTPUT_BYTES:
        return output
    start = output[: limits.OUTPUT_BYTES]
    try:
        start.decode()
    except UnicodeDecodeError as error:
        return start[: error.start] if error.reason == "unexpected end of data" else start
    return start


def from_base64(text: str) -> bytes:
    """Line breaks are passed over, as `base64` writes them. Raises ValueError."""
    return binascii.a2b_base64("".join(str.split(text)), strict_mode=True)
