"""CloudEvents over HTTP. Whatever the mode, rules see an event in its structured form."""

from typing import Any
from urllib.parse import parse_qs, unquote

from dingbus.ingress.providers import generic
from dingbus.ingress.providers.request import Event, Reading, Request, headline, present, text_at
from dingbus.ingress.providers.signatures import has_token, same
from dingbus.model import documents


def is_authentic(request: Request, secret: bytes) -> bool:
    in_query = parse_qs(request.query).get("access_token", [""])[0]
    return has_token(request, secret) or same(in_query, secret)


def consent(request: Request, per_minute: int | None) -> dict[str, str]:
    allowed = {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": str(per_minute or "*")}
    origin = request.headers.get("webhook-request-origin", "")
    if origin and origin.isascii() and origin.isprintable():
        allowed["WebHook-Allowed-Origin"] = origin
    return allowed


def read(request: Request) -> Reading:
    is_structured = request.media_type.startswith("application/cloudevents")
    if "ce-id" in request.headers and not is_structured:
        return Reading([_binary(request)])
    document = request.payload()
    if isinstance(document, list):
        return Reading([_event(each, documents.as_json(each)) for each in document])
    return Reading([_event(document, request.body)])


def _binary(request: Request) -> Event:
    attributes: dict[str, Any] = {
        name.removeprefix("ce-"): unquote(value, errors="backslashreplace")
        for name, value in request.headers.items()
        if name.startswith("ce-")
    }
    if request.media_type:
        attributes["datacontenttype"] = request.headers["content-type"]
    data = generic.event_in(request, None)
    event = _event(attributes, request.body)
    if data.payload is not None and not (data.unread and request.is_form):
        attributes["data"] = data.payload
    elif request.body:
        event.unread = data.unread
    return event


def _event(event: Any, body: bytes) -> Event:
    kind, source, name = (text_at(event, key) for key in ("type", "source", "id"))
    # A source is a URI, so it has no space of its own, and no two pairs make one id.
    event_id = f"{source.replace(' ', '%20')} {name}" if source and name else None
    subject = headline(kind, source and f"from {source}", detail=text_at(event, "subject"))
    unread = None
    if not kind:
        unread = "It is not a CloudEvent: it has no type."
    elif text_at(event, "data_base64"):
        unread = "Its data is binary."
    return Event(event, body, event_id, present(kind), subject, unread)
