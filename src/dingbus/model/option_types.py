"""The kinds of value that declarations take, each with its rule."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from dingbus.model.names import check_identifier, check_name
from dingbus.model.times import parse_positive_duration, parse_timeout, parse_wait
from dingbus.model.validation import lowered


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if re.search(r"\s", url):
        raise ValueError("must not hold spaces or line breaks; percent-encode them")
    try:
        port = parts.port
    except ValueError:  # Its own words would quote a piece of the password.
        raise ValueError(
            "has a port that is not a number up to 65535; in a password, percent-encode /, ? and #"
        ) from None
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
        raise ValueError("must be a URL that begins with http:// or https://")
    return url


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("must be the name of an environment variable, not the secret itself")
    return name


def _check_function(path: str) -> str:
    module, _, function = path.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
        raise ValueError("must look like package.module:function")
    return path


def _check_command(command: str) -> str:
    if not command.strip() or "\0" in command:
        raise ValueError("must be a shell command")
    return command


def _absolute(path: str) -> str:
    if re.search("[\ud800-\udfff]", path):
        raise ValueError("must be UTF-8 text")
    try:
        return str(Path(path).expanduser().resolve())
    except RuntimeError as error:  # An unknown ~user, or a loop of links.
        raise ValueError(str(error).rstrip(".")) from None


def _check_zone(name: str) -> str:
    from dingbus.model.schedule import check_zone  # It loads the cron parser.

    return check_zone(name)


def _span_or_off(value: object) -> float | None:
    return parse_timeout(value) if value is not None and parse_wait(value) else None


Name = Annotated[str, AfterValidator(check_name)]
Host = Annotated[Name, AfterValidator(str.lower)]
Identifier = Annotated[str, AfterValidator(check_identifier)]
Variable = Annotated[str, AfterValidator(_check_variable)]
Folder = Annotated[str, AfterValidator(_absolute)]
Seconds = Annotated[float, BeforeValidator(parse_positive_duration)]
Timeout = Annotated[float, BeforeValidator(parse_timeout)]
Count = Annotated[int, Field(ge=1, le=10**9)]
AnyCase = BeforeValidator(lowered)
Command = Annotated[str, AfterValidator(_check_command)]
Url = Annotated[str, AfterValidator(_check_url)]
Function = Annotated[str, AfterValidator(_check_function)]
Zone = Annotated[str, AfterValidator(_check_zone)]
SpanOrOff = Annotated[float | None, BeforeValidator(_span_or_off)]
