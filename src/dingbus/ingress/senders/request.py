"""A request as a sender's module sees it, and the events that it finds there."""

import codecs
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from dingbus.errors import InvalidInput
from dingbus.ingress.templates import find
from dingbus.validation import parse_json

_JSON_START = re.compile(b"(%s)?\\s*[{\\[]" % codecs.BOM_UTF8)
_FORM = "application/x-www-form-urlencoded"
_MOST_FORM_FIELDS = 1_000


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
    def is_json(self) -> bool:
        return self.media_type.endswith(("/json", "+json"))

    @property
    def is_form(self) -> bool:
        # `curl -d` calls whatever it sends a form.
        return self.media_type == _FORM and not _JSON_START.match(self.body)

    def form(self) -> dict[str, str]:
        try:
            fields = parse_qsl(
                self.body.decode(),
                keep_blank_values=True,
                strict_parsing=True,
                errors="strict",
                max_num_fields=_MOST_FORM_FIELDS,
            )
        except ValueError:
            raise malformed(
                f"The body is not a UTF-8 form of up to {_MOST_FORM_FIELDS:,} fields. "
                "Send the Content-Type that fits it, such as text/plain."
            ) from None
        return dict(fields)

    def payload(self) -> Any:
        """For senders that may send anything: JSON, a form's fields, or None for other bytes."""
        if not self.body:
            return None
        if self.is_form:
            return self.form()
        is_json = self.is_json or self.media_type in ("", _FORM)
        return parse_json(self.body) if is_json else None


@dataclass(slots=True)
class Event:
    payload: Any  # What filters and templates read.
    body: bytes  # The message's body, unless a rule has a template for it.
    id: str | None
    types: tuple[str, ...]  # Each name by which a rule may ask for it.
    subject: str


@dataclass(slots=True)
class Reading:
    events: list[Event]
    warnings: list[str] = field(default_factory=list)
    handshake: bytes | None = None  # The JSON that answers a sender's check of the address.


def malformed(message: str) -> InvalidInput:
    return InvalidInput("malformed_request", message)


def json_object(data: bytes) -> dict[str, Any]:
    document = parse_json(data)
    if not isinstance(document, dict):
        raise malformed("The body must be one JSON object. Check the route's kind.")
    return document


def text_at(payload: Any, *paths: str) -> str:
    """The text or whole number at the first of these dotted paths that has one, else nothing."""
    for path in paths:
        value = find(payload, path.split("."))
        if type(value) in (str, int) and value != "":
            return str(value)
    return ""


def present(*parts: str) -> tuple[str, ...]:
    return tuple(filter(None, parts))


def headline(*words: str, detail: str = "") -> str:
    """`some words: detail`, without the parts that are empty."""
    return ": ".join(present(" ".join(present(*words)), detail))
