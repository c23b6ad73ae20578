"""Standard Webhooks, and Svix, which spells the same three headers `svix-…`."""

import binascii

from dingbus.ingress.senders import generic
from dingbus.ingress.senders.request import Reading, Request
from dingbus.ingress.senders.signatures import digest, is_fresh, same


def key_in(secret: bytes) -> bytes:
    encoded = secret.removeprefix(b"whsec_").rstrip(b"=")
    try:
        key = binascii.a2b_base64(encoded + b"=" * (-len(encoded) % 4), strict_mode=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("is not a Standard Webhooks secret, which is whsec_ and then base64")
    return key


def is_authentic(request: Request, secret: bytes) -> bool:
    timestamp = _header(request, "timestamp")
    signed = digest(key_in(secret), request.body, prefix=f"{_header(request, 'id')}.{timestamp}.")
    expected = b"v1," + binascii.b2a_base64(signed, newline=False)
    is_signed = any(same(given, expected) for given in _header(request, "signature").split())
    return is_signed and is_fresh(timestamp)


def read(request: Request) -> Reading:
    return Reading([generic.event_in(request, _header(request, "id"))])


def _header(request: Request, name: str) -> str:
    return request.headers.get(f"webhook-{name}") or request.headers.get(f"svix-{name}", "")
