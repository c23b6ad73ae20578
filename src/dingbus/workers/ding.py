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
