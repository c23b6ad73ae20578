"""CEL expressions over `payload`, `headers` and `event`, and what is refused when one is declared.

The library is loaded with the first expression. Events meet them in ingress/expressions/.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from dingbus.model import limits

SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-gitlab-token")

_STRING = (
    r"""[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|"{3}(?:\\.|[^\\])*?"{3}|'{3}(?:\\.|[^\\])*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
)
_STEP = r"""\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*(?:(\d+)|"([^"\\]*)"|'([^'\\]*)')\s*\])"""
# The library shows no syntax tree, so the few parts that matter here are found in the text.
_PART = re.compile(
    rf"//[^\n]*|{_STRING}"
    rf"|(?<![\w.])(?P<root>payload|headers|event)\b(?P<steps>(?:{_STEP})*)"
    rf"|\.\s*matches\s*\(\s*(?P<pattern>{_STRING})\s*\)"
    r"|(?P<loop>\.\s*(?:all|exists|exists_one|map|filter)\s*\()|(?P<bracket>[()])",
    re.DOTALL,
)
_COMPLAINT = r"<input>:(\d+):(\d+): (.*?)(?: \(in container ''\)| \[[A-Z_]+\])?(?:\n|$)"
_EXAMPLE = 'write it like payload.action == "opened"'


def check_expression(text: str) -> str:
    """Raises ValueError, as pydantic expects."""
    if not text.strip():
        raise ValueError(f"must not be empty; {_EXAMPLE}, or true for every event")
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise ValueError(
            f"is over the limit of {limits.EXPRESSION_CHARACTERS:,} characters; shorten it"
        )
    if half := re.search("[\ud800-\udfff]", text):
        raise _mistake(text, half.start(), "this is not UTF-8")
    if (kind := compiled(text).return_type().name()) not in ("BOOL", "DYN"):
        raise ValueError(f"gives {kind.lower()}, and must give true or false; {_EXAMPLE}")
    for position, cause in _mistakes_that_compile(text):
        raise _mistake(text, position, cause)
    return text


@lru_cache(maxsize=4 * limits.SUBSCRIPTIONS)
def compiled(text: str) -> Any:
    """Raises ValueError with the place of the first mistake."""
    try:
        return environment().compile(text)
    except RuntimeError as error:
        if not (found := re.search(_COMPLAINT, str(error))):
            raise ValueError(f"is not a CEL expression: {plainly(str(error))}") from None
        line, column, cause = int(found[1]), int(found[2]), found[3]
        if cause.startswith("undeclared"):
            cause += "; an expression has payload, headers, event and CEL's standard functions"
        position = sum(len(each) + 1 for each in text.split("\n")[: line - 1]) + column - 1
        raise _mistake(text, position, cause) from None


@cache
def environment() -> Any:
    try:
        from cel_expr_python import cel
    except ImportError as error:
        raise ValueError(
            f"needs the package cel-expr-python ({error}); install it, on a Python that it is "
            "built for"
        ) from None
    text = cel.Type.STRING
    return cel.NewEnv(
        variables={"payload": cel.Type.DYN, "headers": cel.Type.Map(text, text), "event": text}
    )


def plainly(complaint: str) -> str:
    """One of the library's, without its status code."""
    return re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", complaint)


@lru_cache(maxsize=4 * limits.SUBSCRIPTIONS)
def payload_paths(text: str) -> tuple[tuple[str, ...], ...]:
    """The keys and positions of each `payload.a["b"][0]` in it."""
    return tuple(_steps(part) for part in _PART.finditer(text) if part["root"] == "payload")


def asks_for_type(text: str) -> bool:
    return any(part["root"] == "event" for part in _PART.finditer(text))


def _steps(part: re.Match[str]) -> tuple[str, ...]:
    return tuple(map("".join, re.findall(_STEP, part["steps"])))


def _mistakes_that_compile(text: str) -> Iterator[tuple[int, str]]:
    open_brackets: list[bool] = []  # Whether each is a loop's.
    for part in _PART.finditer(text):
        if part["bracket"] == ")":
            del open_brackets[-1:]
        elif part["bracket"] or part["loop"]:
            open_brackets.append(bool(part["loop"]))
            if sum(open_brackets) > limits.NESTED_LOOPS:
                yield part.start(), f"this is over the limit of {limits.NESTED_LOOPS} nested loops"
        elif part["pattern"]:
            result = compiled(f'"".matches({part["pattern"]})').eval().value()
            if not isinstance(result, bool):
                yield part.start("pattern"), plainly(str(result))
        elif part["root"] == "headers" and (steps := _steps(part)):
            if steps[0].lower() in SECRET_HEADERS:
                yield part.start(), f"{steps[0]} may hold a secret, so no expression sees it"
            if steps[0] != steps[0].lower():
                yield part.start(), f"headers are named in lower case; write {steps[0].lower()}"


def _mistake(text: str, position: int, cause: str) -> ValueError:
    before = text[:position]
    line, column = before.count("\n") + 1, position - before.rfind("\n")
    near = " ".join(text[position:].encode(errors="replace").decode().split())[:24]
    return ValueError(
        f"line {line}, column {column}, at {f'`{near}`' if near else 'the end'}: {cause}"
    )
