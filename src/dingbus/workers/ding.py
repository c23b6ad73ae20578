"""What a transport is given, and how it says that it did not deliver."""

import base64
import codecs
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dingbus.errors import NotNow, RedisAway
from dingbus.message import Message
from dingbus.recipient import Recipient
from dingbus.store.connection import Store
from dingbus.text import safe_line, shorten

_LONGEST_REASON = 400
# A multiple of three, so that the pieces of base64 join without padding.
_PIECE_BYTES = 3 * 16_384


class Failed(Exception):
    """The DING did not arrive. It uses up an attempt, unlike `NotNow`."""

    def __init__(
        self, reason: str, *, retry_after: float | None = None, is_final: bool = False
    ) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # Seconds that the receiver asked for, in place of back-off.
        self.is_final = is_final  # No further attempt could succeed.


def worded(error: BaseException) -> Failed | NotNow:
    """What any exception means for the DING during which it was raised, in one short line."""
    is_worded = isinstance(error, Failed | NotNow | RedisAway)
    reason = str(error) if is_worded else f"{type(error).__name__}: {error}"
    reason = shorten(safe_line(reason), _LONGEST_REASON)
    if isinstance(error, Failed):
        return Failed(reason, retry_after=error.retry_after, is_final=error.is_final)
    return NotNow(reason) if is_worded else Failed(reason)


@dataclass(slots=True)
class Ding:
    """One notice: a message with its body or, if coalesced, a summary of what is unread."""

    store: Store
    recipient: Recipient
    message: Message  # If coalesced, the newest of those that this DING stands for.
    attempt: int
    unread: int = 0
    oldest: Sequence[Message] = ()

    def to_json(self) -> dict[str, Any]:
        if not self.recipient.coalesced:
            return self.message.to_json()
        return {
            "recipient": self.recipient.name,
            "unread": self.unread,
            "messages": [message.to_json() for message in self.oldest],
        }

    def pieces(self) -> Iterator[bytes]:
        """The JSON of `to_json`, a little at a time.

        Made whole, that of a binary body takes over ten times its size, and holds the interpreter
        for so long that leases run out.
        """
        body = self.message.body
        if self.recipient.coalesced or body is None or len(body) <= _PIECE_BYTES:
            yield json.dumps(self.to_json()).encode()
            return
        yield json.dumps(replace(self.message, body=None).to_json())[:-1].encode() + b', "body": "'
        text_bytes = 0
        for text in codecs.iterdecode(_cut(body), "utf-8", "backslashreplace"):
            text_bytes += len(text.encode())
            yield json.dumps(text)[1:-1].encode()
        if text_bytes != len(body):  # Some bytes were spelled out.
            yield b'", "body_base64": "'
            yield from map(base64.b64encode, _cut(body))
        yield b'"}'


def _cut(body: bytes) -> Iterator[bytes]:
    return (body[start : start + _PIECE_BYTES] for start in range(0, len(body), _PIECE_BYTES))
