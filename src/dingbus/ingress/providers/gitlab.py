"""GitLab: the secret itself in a header, or from version 19 a Standard Webhooks signature."""

import re
from contextlib import suppress

from dingbus.ingress.providers import standard
from dingbus.ingress.providers.request import (
    Event,
    Reading,
    Request,
    headline,
    json_object,
    present,
    text_at,
)
from dingbus.ingress.providers.signatures import same

# Of a plain token, base64 decoding might leave a key that is short enough to guess.
_SIGNING_SECRET = re.compile(rb"(whsec_)?[A-Za-z0-9+/]+=*")


def is_authentic(request: Request, secret: bytes) -> bool:
    if same(request.headers.get("x-gitlab-token", ""), secret):
        return True
    with suppress(ValueError):
        return bool(_SIGNING_SECRET.fullmatch(secret)) and standard.is_authentic(request, secret)
    return False


def read(request: Request) -> Reading:
    payload, headers = json_object(request.body), request.headers
    kind = text_at(payload, "object_kind", "event_name")
    action = text_at(payload, "object_attributes.action", "object_attributes.status")
    number = text_at(payload, "object_attributes.iid")
    subject = headline(
        text_at(payload, "project.path_with_namespace", "project_name"),
        kind,
        number and f"{'!' if kind == 'merge_request' else '#'}{number}",
        action,
        text_at(payload, "ref", "object_attributes.ref").removeprefix("refs/heads/"),
        detail=text_at(payload, "object_attributes.title", "merge_request.title", "issue.title"),
    )
    types = present(kind, action and f"{kind}.{action}", headers.get("x-gitlab-event", ""))
    # Neither of the X-Gitlab-…-UUID headers names an event.
    event_id = headers.get("webhook-id") or headers.get("idempotency-key")
    return Reading([Event(payload, request.body, event_id, types, subject)])
