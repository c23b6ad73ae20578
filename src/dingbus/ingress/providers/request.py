"""A request as a provider's module sees it, and the events that it finds there."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any

from dingbus.errors import InvalidInput
from dingbus.ingress.providers import forms
from dingbus.model import documents
from dingbus.model.templates import find

_JSON_START = re.compile(b"(%s)?\\s*[{\\[]" % codecs.BOM_UTF8)
_FORM = "application/x-www-form-urlencoded"
_MULTIPART = "multipart/form-data"


@dataclass(slots=True)
class Request:
    """Raw bytes, and headers named in lower case. A dropped file is one without headers."""

    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    query: str = ""

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def looks_like_json(self) -> bool:
        """Labels count for little: `curl -d` calls all it sends a form, and Amazon SNS text."""
        return bool(_JSON_START.match(self.body))

    @property
    def is_form(self) -> bool:
        return self.media_type in (_FORM, _MULTIPART) and not self.looks_like_json

    def form(self) -> dict[str, Any]:
        try:
            if self.media_type == _MULTIPART:
                return forms.multipart(self.body, self.headers["content-type"])
            return forms.url_encoded(self.body)
        except ValueError:
            raise malformed(
                f"The body is not a whole UTF-8 form of up to {forms.MOST_FIELDS:,} fields."
            ) from None

    def payload(self) -> Any:
        """JSON, or a form's fields. Raises InvalidInput for any other bytes."""
        if not self.body:
            raise malformed("The body is empty.")
        if self.is_form:
            return self.form()
        is_labelled = self.media_type.endswith(("/json", "+json"))
        if is_labelled or self.looks_like_json or not self.media_type:
            return documents.parse(self.body)
        raise malformed("The body is neither JSON nor a form.")


@dataclass(slots=True)
class Event:
    payload: Any  # What filters and templates read.
    body: bytes  # The message's body, unless a rule has a template for it.
    id: str | None
    types: tuple[str, ...]  # Each name by which a rule may ask for it.
    subject: str
    unread: str | None = None  # Why the payload lacks some or all of what was sent.
    episode: int = 1  # Which firing of an alert it is of.


@dataclass(slots=True)
class Reading:
    events: list[Event]
    warnings: list[str] = field(default_factory=list)
    handshake: bytes | None = None  # The JSON that answers a provider's check of the address.


def malformed(message: str) -> InvalidInput:
    return InvalidInput("malformed_request", message)


def json_object(data: bytes) -> dict[str, Any]:
    document = documents.parse(data)
    if not isinstance(document, dict):
        raise malformed("The body is not one JSON object. Check the route's kind.")
    return document


def text_at(payload: Any, *paths: str) -> str:
    """The text or number at the first of these dotted paths that has one, else nothing."""
    for path in paths:
        if text := documents.scalar_text(find(payload, path.split("."))):
            return text
    return ""


def present(*parts: str) -> tuple[str, ...]:
    return tuple(filter(None, parts))


def headline(*words: str, detail: str = "") -> str:
    """`some words: detail`, without the parts that are empty."""
    return ": ".join(present(" ".join(present(*words)), detail))
