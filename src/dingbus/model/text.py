"""Turning users' bytes into text that a terminal will only display."""

import re
from collections.abc import Sequence

# C0 and C1 codes, and the Unicode marks that break or reorder a line.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
# Left for `re` to compile on first use: that is slow, and printable text has no need of them.
_UNSAFE_IN_BLOCK = f"[{_UNSAFE}]"
_UNSAFE_IN_LINE = f"[{_UNSAFE}\\t\\n]"

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# Escaped backslashes and whole pairs are matched too, so that the search steps over them.
_HALF_A_PAIR = r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]|(?P<half>u[dD][89a-fA-F][0-9a-fA-F]{2}))"


def decode(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def spell_out_half_pairs(json_text: str) -> str:
    """JSON in which an escape for half an emoji stands for its own six characters.

    A sender that cuts a string short leaves such halves, and UTF-8 cannot hold them.
    """
    if "\\" not in json_text or not _SURROGATE_ESCAPE.search(json_text):
        return json_text
    return re.sub(_HALF_A_PAIR, lambda found: "\\" * bool(found["half"]) + found[0], json_text)


def safe_line(text: str) -> str:
    """`text` on one line, with every control code spelled out."""
    return text if text.isprintable() else re.sub(_UNSAFE_IN_LINE, _spelled_out, text)


def safe_block(text: str) -> str:
    """`text` with its line breaks and tabs, and every other control code spelled out."""
    return text if text.isprintable() else re.sub(_UNSAFE_IN_BLOCK, _spelled_out, text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _spelled_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def some_of(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
