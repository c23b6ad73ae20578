"""One recipient that acts for itself, through MCP or over HTTP."""

from dataclasses import dataclass
from typing import Any

from dingbus.errors import DingbusError
from dingbus.model.message import Message
from dingbus.model.receipt import Receipt
from dingbus.operations import mail, messages
from dingbus.store.backend.steps import Steps
from dingbus.store.mail import addresses


@dataclass(frozen=True)
class Party:
    """It has a way to Redis anyway, so it is kept from mistakes, and nothing is kept from it."""

    name: str

    def read(self, message_id: str, *, review: bool = False) -> Steps[Message]:
        return messages.read.steps(message_id, review=review, owner=self.name)

    def archive(self, message_id: str) -> Steps[Message]:
        return messages.change.steps("archive", message_id, owner=self.name)

    def send(self, to: str, **content: Any) -> Steps[Receipt]:
        return mail.send.steps(to, sender=self.name, **content)

    def reply(self, message_id: str, **content: Any) -> Steps[Receipt]:
        return mail.reply.steps(message_id, sender=self.name, owner=self.name, **content)

    def who(self) -> Steps[list[str]]:
        """A line on each recipient that it can write to."""
        lines = []
        for peer in (yield from addresses.peers.steps()):
            you = " (you)" if peer.name.lower() == self.name.lower() else ""
            folder = f", in {peer.dir}" if peer.dir else ""
            lines.append(f"{peer.name}{you} on {peer.host}{folder}. {peer.absence or ''}".strip())
        return lines

    def as_told(self, refusal: DingbusError) -> DingbusError:
        return refusal
