"""Turning users' bytes into text that a terminal will only display."""

import re

# C0 and C1 codes, and the Unicode marks that break or reorder a line.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE_IN_BLOCK = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_LINE = re.compile(f"[{_UNSAFE}\\t\\n]")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")


def safe_line(text: str) -> str:
    """`text` on one line, with every control code spelled out."""
    return _UNSAFE_IN_LINE.sub(_spelled_out, text)


def safe_block(text: str) -> str:
    """`text` with its line breaks and tabs, and every other control code spelled out."""
    return _UNSAFE_IN_BLOCK.sub(_spelled_out, text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _spelled_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
