"""A body in JSON, which has no bytes: `body` for UTF-8, and `body_base64` for anything else."""

import binascii
from typing import Any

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


def from_base64(text: str) -> bytes:
    """Line breaks are passed over, as `base64` writes them. Raises ValueError."""
    return binascii.a2b_base64("".join(str.split(text)), strict_mode=True)
