"""Standard Webhooks, and Svix, which spells the same three headers `svix-…`."""

from dingbus.ingress.providers import generic
from dingbus.ingress.providers.request import Reading, Request
from dingbus.ingress.providers.signatures import is_fresh, same
from dingbus.model.standard_webhooks import key_of, sign


def is_authentic(request: Request, secret: bytes) -> bool:
    timestamp = _header(request, "timestamp")
    expected = sign(key_of(secret), _header(request, "id"), timestamp, request.body).encode()
    is_signed = any(same(given, expected) for given in _header(request, "signature").split())
    return is_signed and is_fresh(timestamp)


def read(request: Request) -> Reading:
    return Reading([generic.event_in(request, _header(request, "id"))])


def _header(request: Request, name: str) -> str:
    return request.headers.get(f"webhook-{name}") or request.headers.get(f"svix-{name}", "")
