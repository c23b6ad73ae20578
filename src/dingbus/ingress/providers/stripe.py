"""Stripe: `t=<time>,v1=<hex>`, with one `v1` for each of the endpoint's secrets."""

from dingbus.ingress.providers.request import (
    Event,
    Reading,
    Request,
    headline,
    json_object,
    present,
    text_at,
)
from dingbus.ingress.providers.signatures import digest, is_fresh, same_hex


def is_authentic(request: Request, secret: bytes) -> bool:
    header = request.headers.get("stripe-signature", "")
    pairs = [part.strip().partition("=")[::2] for part in header.split(",")]
    timestamp = dict(pairs).get("t", "")
    expected = digest(secret, request.body, prefix=f"{timestamp}.")
    is_signed = any(same_hex(value, expected) for scheme, value in pairs if scheme == "v1")
    return is_signed and is_fresh(timestamp)


def read(request: Request) -> Reading:
    payload = json_object(request.body)
    kind = text_at(payload, "type")
    subject = headline(kind, detail=text_at(payload, "data.object.id", "related_object.id"))
    return Reading([Event(payload, request.body, text_at(payload, "id"), present(kind), subject)])
