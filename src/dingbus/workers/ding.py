"""What a transport is given, and how it says that it did not deliver."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import IO, Any

from dingbus.errors import NotNow, RedisAway
from dingbus.model import limits
from dingbus.model.message import Message
from dingbus.model.recipient import Recipient
from dingbus.model.text import safe_line, shorten
from dingbus.store.backend.store import Store
from dingbus.workers import large_bodies

_LONGEST_REASON = 400
_BYTES_TO_ENCODE_AHEAD = 2**20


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
    messages: Sequence[Message] = ()  # For an agent's turn: all of its messages, with their bodies.
    is_abandoned: Callable[[], bool] = bool  # Its lease is lost, so another worker may repeat it.
    _encoded: IO[bytes] | None = field(default=None, init=False)

    @property
    def output_limit(self) -> int:
        """How much of what the handler gives back is kept, as the message's result."""
        return limits.OUTPUT_BYTES if self.recipient.auto_archive else 0

    def to_json(self) -> dict[str, Any]:
        if not self.recipient.coalesced:
            return self.message.to_json()
        return {
            "recipient": self.recipient.name,
            "unread": self.unread,
            "messages": [message.to_json() for message in self.oldest],
        }

    def pieces(self, end: bytes = b"") -> Iterator[bytes]:
        """The JSON of `to_json`, then `end`, a little at a time.

        What fits in a pipe is one piece, or commands that append to one file would mix their lines.
        """
        if self._encoded:
            return chain(large_bodies.from_file(self._encoded), [end])
        if self._body_bytes() > large_bodies.PIECE_BYTES:
            return chain(large_bodies.pieces(self.message), [end])
        return iter([json.dumps(self.to_json()).encode() + end])

    @contextmanager
    def encoded_ahead(self) -> Iterator[None]:
        """Encode a very large body once, before the receiver's time-out begins."""
        if self._body_bytes() > _BYTES_TO_ENCODE_AHEAD:
            with suppress(OSError):  # On a full disk it is encoded as it is sent.
                self._encoded = large_bodies.to_file(self.message)
        with self._encoded or nullcontext():
            yield

    def _body_bytes(self) -> int:
        return 0 if self.recipient.coalesced else len(self.message.body or b"")
