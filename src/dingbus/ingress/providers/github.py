"""GitHub: a signature over the raw body, which is JSON or a form with JSON in `payload`."""

from typing import Any

from dingbus.ingress.providers.request import (
    Event,
    Reading,
    Request,
    headline,
    json_object,
    malformed,
    present,
    text_at,
)
from dingbus.ingress.providers.signatures import digest, same_hex
from dingbus.model.documents import as_text

_NUMBERS = ("pull_request.number", "issue.number", "discussion.number")
_TITLES = (
    "pull_request.title", "issue.title", "discussion.title", "release.tag_name",
    "workflow_run.name", "workflow_job.name", "check_run.name", "head_commit.message",
)  # fmt: skip
_RESULTS = ("workflow_run.conclusion", "workflow_job.conclusion", "check_run.conclusion")


def is_authentic(request: Request, secret: bytes) -> bool:
    given = request.headers.get("x-hub-signature-256", "")
    return same_hex(given, digest(secret, request.body), label="sha256=")


def read(request: Request) -> Reading:
    body = request.body
    if request.is_form and not (body := as_text(request.form().get("payload")).encode()):
        raise malformed("The form has no `payload` field, which is where GitHub puts the JSON.")
    payload = json_object(body)
    kind, action = request.headers.get("x-github-event", ""), text_at(payload, "action")
    if kind == "ping":
        return Reading([], handshake=b'{"receipts":[]}')
    types = present(kind, kind and action and f"{kind}.{action}")
    delivery = request.headers.get("x-github-delivery")
    return Reading([Event(payload, body, delivery, types, _subject(kind, action, payload))])


def _subject(kind: str, action: str, payload: dict[str, Any]) -> str:
    number, result = text_at(payload, *_NUMBERS), text_at(payload, *_RESULTS)
    return headline(
        text_at(payload, "repository.full_name", "organization.login"),
        kind,
        number and f"#{number}",
        action,
        result and f"({result})",
        text_at(payload, "ref").removeprefix("refs/heads/"),
        detail=text_at(payload, *_TITLES).partition("\n")[0],
    )
