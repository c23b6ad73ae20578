"""What a transport is given, and how it says that it did not deliver."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dingbus.message import Message
from dingbus.recipient import Recipient
from dingbus.store.connection import Store


class Failed(Exception):
    """The DING did not arrive. It uses up an attempt, unlike `NotNow`."""

    def __init__(
        self, reason: str, *, retry_after: float | None = None, is_final: bool = False
    ) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # Seconds that the receiver asked for, in place of back-off.
        self.is_final = is_final  # No further attempt could succeed.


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

    def encode(self) -> bytes:
        return json.dumps(self.to_json()).encode()
