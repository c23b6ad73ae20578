"""The JSON of a message with a large body, without ever holding it whole.

That of a binary body is over four times its size, and takes seconds to make.
"""

import base64
import codecs
import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO

from dingbus import settings
from dingbus.model.message import Message

# A multiple of three, so that the pieces of base64 join without padding.
PIECE_BYTES = 3 * 24_576

# Threads would only take the interpreter from each other, and from everyone else's DINGs.
_one_at_a_time = threading.Lock()


def pieces(message: Message) -> Iterator[bytes]:
    """Joined, they are `json.dumps(message.to_json())`."""
    body, text_bytes = message.body or b"", 0
    yield json.dumps(replace(message, body=None).to_json())[:-1].encode() + b', "body": "'
    for text in codecs.iterdecode(_cut(body), "utf-8", "backslashreplace"):
        text_bytes += len(text.encode())
        yield json.dumps(text)[1:-1].encode()
    if text_bytes != len(body):  # Some bytes were spelled out.
        yield b'", "body_base64": "'
        yield from map(base64.b64encode, _cut(body))
    yield b'"}'


def to_file(message: Message) -> IO[bytes]:
    """A file with no name, which is gone once closed. It is in the home, as /tmp may be memory."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile(dir=settings.home()))
        file.writelines(iter(partial(_next_alone, pieces(message)), None))
        file.flush()
        on_failure.pop_all()
    return file


def from_file(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    yield from iter(partial(file.read, PIECE_BYTES), b"")


def _next_alone(remaining: Iterator[bytes]) -> bytes | None:
    with _one_at_a_time:
        return next(remaining, None)


def _cut(body: bytes) -> Iterator[bytes]:
    return (body[start : start + PIECE_BYTES] for start in range(0, len(body), PIECE_BYTES))
