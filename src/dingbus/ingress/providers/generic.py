"""Any program that can POST: a bearer token, and an `Idempotency-Key` if it may repeat itself."""

import re

from dingbus.errors import InvalidInput
from dingbus.ingress.providers.request import Event, Reading, Request, present, text_at
from dingbus.ingress.providers.signatures import has_token
from dingbus.model.text import decode

_OPENING_BYTES = 400
# Prose, markup or base64.
_NO_FORM = re.compile(rb"(?!--)\s*+[^=&\s<]*+([\s<]|=++\s*+$)")
_LABELS_OF_TEXT = ("", "application/x-www-form-urlencoded")  # As scripts and `curl -d` send it.
# Amazon SNS writes its keys with capitals.
_TYPES = ("type", "event", "Type")
_SUBJECTS = ("subject", "title", "summary", "message", "text", "Subject", "Message")


def is_authentic(request: Request, secret: bytes) -> bool:
    return has_token(request, secret)


def read(request: Request) -> Reading:
    return Reading([event_in(request, request.headers.get("idempotency-key"))])


def event_in(request: Request, event_id: str | None) -> Event:
    """Whatever the body holds."""
    try:
        payload = request.payload()
    except InvalidInput as error:
        return Event(None, request.body, event_id, (), _first_line(request), error.message)
    kind = text_at(payload, *_TYPES)
    subject = text_at(payload, *_SUBJECTS) or kind
    return Event(payload, request.body, event_id, present(kind), subject, _doubt(request, payload))


def _doubt(request: Request, payload: object) -> str | None:
    """Why a filter may find nothing in a body that was parsed."""
    if not isinstance(payload, dict):
        return "Its JSON is not an object."
    if request.is_form and _NO_FORM.match(request.body):
        return "It is labelled as a form, and does not begin like one."
    return None


def _first_line(request: Request) -> str:
    opening = decode(request.body[:_OPENING_BYTES]).strip()
    is_text = request.media_type.startswith("text/") or request.media_type in _LABELS_OF_TEXT
    return opening.partition("\n")[0] if is_text else ""
