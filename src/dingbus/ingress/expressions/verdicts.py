"""What expressions say of an event, and when a "no" may only mean that they could not read it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice, zip_longest
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote_plus

from dingbus.ingress.expressions.evaluator import Answer, evaluate
from dingbus.ingress.providers.forms import File, Form
from dingbus.ingress.providers.request import Event
from dingbus.model import limits
from dingbus.model.documents import Number
from dingbus.model.expressions import SECRET_HEADERS, payload_paths, plainly
from dingbus.model.templates import MISSING, find

# The library's words for a key or position that is not there, and for a use of null.
_LACKING = re.compile(r"Key not found|Index error: index=|Applying SELECT|.*overloads.*null_type")
_MOST_READINGS = 10

_Paths = tuple[tuple[str, ...], ...]


class Verdict(NamedTuple):
    """`unread` is the event's doing. `error` and `overrun` are the expression's."""

    outcome: Literal["true", "false", "unread", "error", "overrun"]
    reason: str = ""


TRUE, _FALSE = Verdict("true"), Verdict("false", "is false")


def judge(texts: Iterable[str], event: Event, headers: Mapping[str, str]) -> dict[str, Verdict]:
    unique = list(dict.fromkeys(texts))
    try:
        answers = zip(unique, _answers(unique, event, event.payload, headers), strict=True)
        verdict_on = cache(partial(_verdict, event))  # Most differ only in their values.
        verdicts = {text: verdict_on(payload_paths(text), answer) for text, answer in answers}
        for reading in islice(_other_readings(event.payload), _MOST_READINGS):
            denied = [text for text, verdict in verdicts.items() if verdict.outcome == "false"]
            for text, answer in zip(denied, _answers(denied, event, reading, headers), strict=True):
                if answer is True:
                    verdicts[text] = Verdict("unread", "holds for another reading of the form")
    except RecursionError:
        return dict.fromkeys(unique, Verdict("unread", "cannot read JSON nested so deeply"))
    except OSError as error:
        return dict.fromkeys(unique, Verdict("unread", f"was not tried: {error}"))
    return verdicts


def _answers(
    texts: list[str], event: Event, payload: Any, headers: Mapping[str, str]
) -> list[Answer]:
    # What could not be read is left out, so that using it is an error and not a "no".
    variables: dict[str, Any] = {
        "headers": {key: each for key, each in headers.items() if key not in SECRET_HEADERS}
    }
    if payload is not None or not event.unread:
        variables["payload"] = payload
    if event.types or not event.unread:
        variables["event"] = event.types[0] if event.types else ""
    seconds = limits.EXPRESSION_SECONDS + limits.EXPRESSION_SECONDS_PER_MB * len(event.body) / 1e6
    return evaluate(_plain(variables), texts, seconds)


def _plain(value: Any) -> Any:
    """Only the types that the library takes. It would cut a string at a NUL."""
    if type(value) is str:
        return value.replace("\0", "\ufffd")
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, Number) or (value and not -(2**63) <= value < 2**64):
        return float(str(value))
    return value


def _verdict(event: Event, paths: _Paths, answer: Answer) -> Verdict:
    if answer is True:
        return TRUE
    if answer is None:
        return Verdict("overrun", "ran over its limit of processor time")
    if isinstance(event.payload, Form) and any(_asks_a_file(event.payload, path) for path in paths):
        return Verdict("unread", "asks for what may be in an uploaded file")
    if event.unread and (answer or _lacks_a_key(event.payload, paths)):
        return Verdict("unread", "could not read it")
    if answer is False:
        return _FALSE
    if not _LACKING.match(answer := plainly(answer)):
        return Verdict("error", f"failed: {answer}")
    ends = [_end_of(event.payload, path) for path in paths]
    for path, last in filter(None, ends):
        if isinstance(last, list) and not path[-1].isdecimal():
            return Verdict("error", f"asks a list for {_dotted(path)}; use exists()")
        if isinstance(last, str) and last.lstrip().startswith(("{", "[")):
            return Verdict("error", f"asks text for {_dotted(path)}; use contains()")
    lacking = next((_dotted(path) for path, _ in filter(None, ends)), None)
    return Verdict("false", f"needs {lacking}, which it lacks" if lacking else f"stops: {answer}")


def _end_of(payload: Any, path: tuple[str, ...]) -> tuple[tuple[str, ...], Any] | None:
    """Where a path breaks off: the steps up to there, and the last value. None if it does not."""
    for count, step in enumerate(path, 1):
        if (found := find(payload, [step])) is MISSING:
            return path[:count], payload
        payload = found
    return None


def _lacks_a_key(payload: Any, paths: _Paths) -> bool:
    return isinstance(payload, dict) and any(path and path[0] not in payload for path in paths)


def _asks_a_file(form: Form, path: tuple[str, ...]) -> bool:
    upload = form.get(path[0]) if path else None
    return isinstance(upload, File) and not (path[1:] and path[1] in upload)


def _other_readings(payload: Any) -> Iterator[dict[str, Any]]:
    """A form with the first of each field's other values, then with the second, and so on."""
    others: dict[str, list[tuple[str, Any]]] = {}
    for name, value in payload.other_readings if isinstance(payload, Form) else ():
        if not (isinstance(value, str) and unquote_plus(value) == payload.get(name)):
            others.setdefault(name, []).append((name, value))
    for fields in zip_longest(*others.values()):
        yield {**payload, **dict(filter(None, fields))}


def _dotted(path: tuple[str, ...]) -> str:
    return ".".join(("payload", *path))
