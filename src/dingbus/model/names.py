"""What recipients, routes, hosts, sources and event ids may be called."""

import re
from collections.abc import Iterable, Sequence

from dingbus.errors import InvalidInput
from dingbus.model import limits

POSTMASTER = "postmaster"
MAIL_PREFIX = "mail:"
ALERT_PREFIX = "dingbus:"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_MOST_COMPARED = 100  # Comparing two names closely is slow.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def check_name(name: str) -> str:
    """The rule for recipients, routes and hosts. Raises ValueError, as pydantic expects."""
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name[:140]!r} is not a name: use up to 128 letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return name


def name_key(name: str) -> str:
    """The form under which a name is looked up: letter case is ignored."""
    try:
        return check_name(name).lower()
    except ValueError as error:
        raise InvalidInput("invalid_name", f"{error}.") from None


def check_identifier(text: str) -> str:
    """The rule for sources, event ids and supersede keys."""
    if not text.strip():
        raise ValueError("must not be empty; if it comes from a variable, check that it is set")
    if len(text.encode()) > limits.IDENTIFIER_BYTES:
        raise ValueError(f"is over the limit of {limits.IDENTIFIER_BYTES} bytes; shorten it")
    if _CONTROL.search(text):
        raise ValueError("must not hold control characters, such as a line break; remove them")
    return text


def check_source(source: str) -> str:
    if source.lower().startswith((MAIL_PREFIX, ALERT_PREFIX)):
        raise ValueError(
            f"must not begin with {MAIL_PREFIX!r} or {ALERT_PREFIX!r}, which mark mail and "
            "alerts; choose another, or use `dingbus send` for mail"
        )
    return check_identifier(source)


def nearest(word: str, candidates: Iterable[str], count: int = 3) -> list[str]:
    """The candidates that `word` may have been meant as, best first."""
    from difflib import SequenceMatcher  # Only a refusal pays for this import.

    typed = word.lower()
    letters = set(typed)

    def rough_distance(candidate: str) -> int:
        return len(letters ^ set(candidate.lower())) + abs(len(candidate) - len(typed))

    scored = []
    for candidate in sorted(candidates, key=rough_distance)[:_MOST_COMPARED]:
        known = candidate.lower()
        likeness = SequenceMatcher(None, typed, known).ratio()
        shorter, longer = sorted([typed, known], key=len)
        if likeness >= 0.6 or (len(shorter) > 2 and shorter in longer):
            scored.append((-likeness, candidate))
    return [candidate for _, candidate in sorted(scored)[:count]]


def did_you_mean(near: Sequence[str], otherwise: str) -> str:
    return f"Did you mean {' or '.join(near)}?" if near else otherwise
