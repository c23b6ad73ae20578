"""Turning a template and its values into a page in which users' text stays text."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.filesize import decimal
from starlette.responses import HTMLResponse

from dingbus.model.expectation import timing_of
from dingbus.model.text import counted, safe_block, shorten
from dingbus.model.times import format_age, format_duration, format_time, from_millis


def render(
    template: str, code: int = 200, /, *, is_live: bool = False, **values: Any
) -> HTMLResponse:
    """A live page fetches itself again every few seconds."""
    page = _templates.get_template(template)
    return HTMLResponse(page.render(values, is_live=is_live, now=datetime.now(UTC)), code)


def _displayable(value: object) -> object:
    # Escaping keeps markup out; this spells out the codes that would hide or reorder text.
    return safe_block(value) if type(value) is str else value


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _time(instant: datetime, layout: str = "%Y-%m-%d %H:%M:%S %Z") -> Markup:
    shown = instant.astimezone().strftime(layout)
    return Markup('<time datetime="{}">{}</time>').format(format_time(instant), shown)


def _from_now(instant: datetime, now: datetime) -> str:
    seconds = (instant - now).total_seconds()
    return f"in {format_age(seconds)}" if seconds >= 0 else f"{format_age(-seconds)} ago"


def _with_code(text: str) -> Markup:
    """A sentence of dingbus's own, in which commands stand between backticks."""
    parts = safe_block(text).split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part
        for index, part in enumerate(parts)
    )


_templates = Environment(
    loader=PackageLoader("dingbus.web"),
    autoescape=True,
    finalize=_displayable,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(from_now=_from_now, link=link)
_templates.filters.update(
    age=format_age,
    counted=counted,
    duration=format_duration,
    instant=from_millis,
    number="{:,}".format,
    shorten=shorten,
    size=decimal,
    time=_time,
    timing=timing_of,
    with_code=_with_code,
)
