"""Cutting a stream into JSON texts, unparsed: lines, indented objects and the items of arrays.

A parser would hold a whole array, or give up at the first mistake in it.
"""

import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from dingbus.errors import InvalidInput

LONGEST_TEXT = 64 * 1024 * 1024

_READ_BYTES = 256 * 1024
_IN_QUOTES = rb'[^"\\\n]*(?:\\.[^"\\\n]*)*'
_STRING = re.compile(_IN_QUOTES)
_UP_TO_A_BRACKET = re.compile(rb'[^][{}"]*(?:"%s"[^][{}"]*)*' % _IN_QUOTES)
_BLANK = re.compile(rb"[\s\xef\xbb\xbf]*")  # A byte order mark too.
_BETWEEN_ITEMS = re.compile(rb"[\s,]*")
_SPACES = re.compile(rb"[ \t\r]*")
_LINE = re.compile(rb"[^\n]*")
_SCALAR = re.compile(rb"[^]{,\n]*")


class Text(NamedTuple):
    content: bytes | InvalidInput
    line: int  # Where it begins.
    item: int | None  # Its number, in an array.


def texts(stream: BinaryIO, before_reading: Callable[[], None]) -> Iterator[Text]:
    cursor = _Cursor(stream, before_reading)
    while first := cursor.begin_after(_BLANK):
        cursor.step()
        second = cursor.pass_over(_SPACES) if first in b"[{" else None
        if first == b"[" and second in (b"{", b"]", b"\n"):
            yield from _items(cursor)
            continue
        if first == b"{" and second == b"\n":
            _pass_brackets(cursor)
        else:
            cursor.pass_over(_LINE)
            # A whole line must not wait for the next, nor a broken one swallow it.
            if first == b"{" and (depth := cursor.open_brackets()) > 0:
                cursor.step()
                if cursor.pass_over(_SPACES) in (b'"', b"}", b"]"):
                    _pass_brackets(cursor, depth)
        yield cursor.text()


def _items(cursor: "_Cursor") -> Iterator[Text]:
    number = 0
    while (first := cursor.begin_after(_BETWEEN_ITEMS)) != b"]":
        if not first:
            cause = "The input ends inside an array: its ] is missing, and perhaps more items."
            yield Text(InvalidInput("invalid_json", cause), cursor.line, None)
            return
        cursor.step()
        if first in b"[{":
            _pass_brackets(cursor)
        elif first == b'"':
            _pass_string(cursor)
        else:
            cursor.pass_over(_SCALAR)
        yield cursor.text(number := number + 1)
    cursor.step()


def _pass_brackets(cursor: "_Cursor", depth: int = 1) -> None:
    while depth and (mark := cursor.pass_over(_UP_TO_A_BRACKET)):
        if mark == b"{" and cursor.is_on_a_fresh_line():
            return  # This text was cut short, and must not swallow the next.
        cursor.step()
        if mark == b'"':
            _pass_string(cursor)
        else:
            depth += 1 if mark in b"[{" else -1


def _pass_string(cursor: "_Cursor") -> None:
    """A line break ends it too, so that a lost quote spoils only its own line."""
    while (mark := cursor.pass_over(_STRING)) == b"\\":
        cursor.step()
        if cursor.peek() != b"\n":
            cursor.step()
    if mark == b'"':
        cursor.step()


class _Cursor:
    """Moves through a stream, and keeps what it has passed since a text began, up to the limit."""

    def __init__(self, stream: BinaryIO, before_reading: Callable[[], None]) -> None:
        self._stream, self._before_reading = stream, before_reading
        self._chunk, self._at, self._has_ended = b"", 0, False
        self._kept = bytearray()
        self.line = self._first_line = 1

    def peek(self) -> bytes:
        """The next byte, or none at the end."""
        if self._at >= len(self._chunk) and not self._has_ended:
            self._before_reading()
            self._chunk, self._at = os.read(self._stream.fileno(), _READ_BYTES), 0
            self._has_ended = not self._chunk
        return self._chunk[self._at : self._at + 1]

    def step(self) -> None:
        self._move_to(self._at + 1)

    def pass_over(self, run: re.Pattern[bytes]) -> bytes:
        """Returns the byte that follows the run."""
        while self.peek() and (match := run.match(self._chunk, self._at)):
            self._move_to(match.end())
            if self._at < len(self._chunk):
                break
        return self.peek()

    def begin_after(self, gap: re.Pattern[bytes]) -> bytes:
        first = self.pass_over(gap)
        self._kept, self._first_line = bytearray(), self.line
        return first

    def is_on_a_fresh_line(self) -> bool:
        """At the left margin, and not where a value is due."""
        is_due = self._kept[-100:].rstrip().endswith((b":", b"[", b","))
        return self._kept.endswith(b"\n") and not is_due

    def open_brackets(self) -> int:
        if self._kept[-100:].rstrip().endswith(b"}") or len(self._kept) > LONGEST_TEXT:
            return 0
        bare = re.sub(b'"%s"?' % _IN_QUOTES, b"", self._kept)
        return sum(map(bare.count, b"[{")) - sum(map(bare.count, b"]}"))

    def text(self, item: int | None = None) -> Text:
        if len(self._kept) > LONGEST_TEXT:
            cause = f"The envelope is over the limit of {LONGEST_TEXT // 2**20} MiB."
            return Text(InvalidInput("body_too_large", cause), self._first_line, item)
        content, self._kept = bytes(self._kept), bytearray()
        return Text(content, self._first_line, item)

    def _move_to(self, end: int) -> None:
        passed, self._at = self._chunk[self._at : end], end
        self.line += passed.count(b"\n")
        if len(self._kept) <= LONGEST_TEXT:
            self._kept += passed
