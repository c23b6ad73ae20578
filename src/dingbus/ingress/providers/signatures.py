"""The checks that the providers' schemes are built from. Every comparison takes constant time."""

import binascii
import hmac
import re
import time

from dingbus.errors import Refused
from dingbus.ingress.providers.request import Request

_TOLERANCE_SECONDS = 300


class Unauthorized(Refused):
    """The request does not prove that it comes from the provider."""


def digest(secret: bytes, body: bytes, *, prefix: str = "") -> bytes:
    mac = hmac.new(secret, prefix.encode(), "sha256")
    mac.update(body)
    return mac.digest()


def same(given: str, expected: bytes) -> bool:
    return hmac.compare_digest(given.encode(), expected)


def same_hex(given: str, expected: bytes, *, label: str = "") -> bool:
    return same(given.lower(), (label + expected.hex()).encode())


def is_fresh(timestamp: str) -> bool:
    """Call it once the signature holds, so that only the provider hears about clocks."""
    if not re.fullmatch(r"[0-9]{1,15}", timestamp):
        return False
    if abs(time.time() - int(timestamp)) > _TOLERANCE_SECONDS:
        raise Unauthorized(
            "stale_signature",
            f"The signature's time is over {_TOLERANCE_SECONDS // 60} minutes from this host's. "
            "Sign each attempt anew, and check both clocks.",
        )
    return True


def has_token(request: Request, secret: bytes) -> bool:
    return hmac.compare_digest(token_in(request), secret)


def token_in(request: Request) -> bytes:
    """A bearer token, or the password of basic authentication, where a provider has no more."""
    authorization = request.headers.get("authorization", "")
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    return basic_password(authorization)


def basic_password(authorization: str) -> bytes:
    """Empty if the header holds none."""
    scheme, _, credentials = authorization.partition(" ")
    try:
        decoded = binascii.a2b_base64(credentials) if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
    return decoded.partition(b":")[2]
