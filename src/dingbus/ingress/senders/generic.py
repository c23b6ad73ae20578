"""Any program that can POST: a bearer token, and an `Idempotency-Key` if it may repeat itself."""

from dingbus.ingress.senders.request import Event, Reading, Request, present, text_at
from dingbus.ingress.senders.signatures import has_token
from dingbus.text import decode

_OPENING_BYTES = 400


def is_authentic(request: Request, secret: bytes) -> bool:
    return has_token(request, secret)


def read(request: Request) -> Reading:
    return Reading([event_in(request, request.headers.get("idempotency-key"))])


def event_in(request: Request, event_id: str | None) -> Event:
    payload = request.payload()
    kind = text_at(payload, "type", "event")
    subject = text_at(payload, "subject", "title", "summary", "message", "text") or kind
    if payload is None and request.media_type.startswith("text/"):
        subject = decode(request.body[:_OPENING_BYTES]).strip().partition("\n")[0]
    return Event(payload, request.body, event_id, present(kind), subject)
