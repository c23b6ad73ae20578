"""Slack: events as JSON, slash commands and interactions as forms, and two checks of the URL."""

from typing import Any

from pydantic_core import to_json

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
from dingbus.model.documents import as_json, as_text

_LONGEST_PROBE = 1024


def is_authentic(request: Request, secret: bytes) -> bool:
    timestamp = request.headers.get("x-slack-request-timestamp", "")
    expected = digest(secret, request.body, prefix=f"v0:{timestamp}:")
    given = request.headers.get("x-slack-signature", "")
    return same_hex(given, expected, label="v0=") and is_fresh(timestamp)


def is_probe(request: Request) -> bool:
    """Slack checks the certificate of a command's address with a form that it does not sign."""
    is_short_form = len(request.body) <= _LONGEST_PROBE and request.is_form
    return is_short_form and b"ssl_check=1" in request.body.strip().split(b"&")


def shows_reply(request: Request) -> bool:
    """Commands and interactions, whose user sees the reply's body, or an error unless it is 200."""
    return request.is_form


def read(request: Request) -> Reading:
    payload, body = _content(request)
    if text_at(payload, "type") == "url_verification":
        return Reading([], handshake=to_json({"challenge": text_at(payload, "challenge")}))
    kind = text_at(payload, "event.type", "command", "type")
    user = text_at(payload, "event.user", "user_name", "user.username")
    channel = text_at(payload, "event.channel", "event.item.channel", "channel_name")
    subject = headline(
        kind,
        user and f"from {user}",
        channel and f"in {channel}",
        detail=text_at(payload, "event.text", "event.reaction", "text").partition("\n")[0],
    )
    event_id = text_at(payload, "event_id", "trigger_id")
    return Reading([Event(payload, body, event_id, present(kind), subject)])


def _content(request: Request) -> tuple[dict[str, Any], bytes]:
    if not request.is_form:
        return json_object(request.body), request.body
    form = request.form()
    if "payload" in form:
        return json_object(body := as_text(form["payload"]).encode()), body
    return form, as_json(form)
