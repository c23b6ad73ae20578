"""`{{payload.a.b}}` and `{{headers.x}}`: look-ups and nothing more."""

import re
from collections.abc import Mapping
from typing import Any

from dingbus.model.documents import as_text

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_PATH = re.compile(r"payload(\.[^\s.{}\[\]()|]+)*|headers\.[A-Za-z0-9_-]+")
_SECRET_HEADERS = ("headers.authorization", "headers.x-gitlab-token")
_BLANK = ("", "{}", "[]")  # As an event id, each would make different events one.

MISSING = object()


class MissingPath(LookupError):
    """Its argument is the path, as the template spells it."""


def check_template(template: str) -> str:
    """Raises ValueError, as pydantic expects."""
    for path in paths_in(template):
        if not _PATH.fullmatch(path):
            raise ValueError(
                f"{{{{{path}}}}} is not a path: write it like {{{{payload.commits.0.id}}}} or "
                "{{headers.x-request-id}}"
            )
        if path.lower() in _SECRET_HEADERS:
            raise ValueError(f"{{{{{path}}}}} would put the route's secret into a message")
    if "{{" in _PLACEHOLDER.sub("", template):
        raise ValueError("has a {{ that is never closed; add the }}")
    return template


def paths_in(template: str) -> list[str]:
    return [path.strip() for path in _PLACEHOLDER.findall(template)]


def render(template: str, payload: Any, headers: Mapping[str, str], *, allow_empty: bool) -> str:
    """Fill in one pass, so that a value which looks like a placeholder stays text."""

    def fill(match: re.Match[str]) -> str:
        path = match[1].strip()
        root, *steps = path.split(".")
        value = (
            headers.get(steps[0].lower(), MISSING) if root == "headers" else find(payload, steps)
        )
        if value is MISSING:
            raise MissingPath(path)
        text = as_text(value)
        if not allow_empty and text.strip() in _BLANK:
            raise MissingPath(path)
        return text

    return _PLACEHOLDER.sub(fill, template)


def find(value: Any, steps: list[str]) -> Any:
    """What lies at the end of these keys and list positions, or MISSING."""
    for step in steps:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return MISSING
    return value
