"""The Standard Webhooks signature, as routes check it and HTTP DINGs make it."""

import base64
import hmac
from collections.abc import Iterable


def key_of(secret: bytes) -> bytes:
    """As the reference library has it: base64 with or without `whsec_`, stray characters skipped.

    Raises ValueError where that library would refuse the secret.
    """
    try:
        key = base64.b64decode(secret.removeprefix(b"whsec_").decode() + "==")
    except ValueError:
        key = b""
    if not key:
        raise ValueError("is not a Standard Webhooks secret, which is whsec_ and then base64")
    return key


def sign(key: bytes, message_id: str, timestamp: str, body: bytes | Iterable[bytes]) -> str:
    """One entry of the `webhook-signature` header."""
    mac = hmac.new(key, f"{message_id}.{timestamp}.".encode(), "sha256")
    for piece in [body] if isinstance(body, bytes) else body:
        mac.update(piece)
    return "v1," + base64.b64encode(mac.digest()).decode()
