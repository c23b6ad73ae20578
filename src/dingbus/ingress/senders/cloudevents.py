"""CloudEvents over HTTP. Whatever the mode, rules see an event in its structured form."""

from typing import Any
from urllib.parse import parse_qs, unquote

from pydantic_core import to_json

from dingbus.ingress.senders.request import (
    Event,
    Reading,
    Request,
    headline,
    malformed,
    text_at,
)
from dingbus.ingress.senders.signatures import has_token, same
from dingbus.validation import parse_json

_REQUIRED = ("id", "source", "type", "specversion")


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
    media_type = request.media_type
    is_unlabelled = not media_type and "ce-id" not in request.headers  # A file, say.
    if not (is_unlabelled or media_type.startswith("application/cloudevents")):
        return Reading([_event(_from_headers(request), request.body)])
    document = parse_json(request.body)
    is_batch = isinstance(document, list)
    if not is_unlabelled and is_batch != media_type.startswith("application/cloudevents-batch"):
        raise malformed(
            "application/cloudevents+json is one event and application/cloudevents-batch+json is "
            "an array. Send the Content-Type that fits the body."
        )
    if is_batch:
        return Reading([_event(each, to_json(each)) for each in document])
    return Reading([_event(document, request.body)])


def _from_headers(request: Request) -> dict[str, Any]:
    event: dict[str, Any] = {
        name.removeprefix("ce-"): unquote(value, errors="backslashreplace")
        for name, value in request.headers.items()
        if name.startswith("ce-")
    }
    if request.media_type:
        event["datacontenttype"] = request.headers["content-type"]
    if request.is_json and request.body:
        event["data"] = parse_json(request.body)
    return event


def _event(event: Any, body: bytes) -> Event:
    if missing := [name for name in _REQUIRED if not text_at(event, name)]:
        raise malformed(
            f"A CloudEvent lacks its {', '.join(missing)}. Send them in ce-… headers, or send the "
            "whole event as application/cloudevents+json."
        )
    if event.get("data") is not None and event.get("data_base64") is not None:
        raise malformed("A CloudEvent has both data and data_base64. Send one of them.")
    kind, source = text_at(event, "type"), text_at(event, "source")
    # A source is a URI, so it has no space of its own, and no two pairs make one id.
    event_id = f"{source.replace(' ', '%20')} {event['id']}"
    subject = headline(kind, f"from {source}", detail=text_at(event, "subject"))
    return Event(event, body, event_id, (kind,), subject)
