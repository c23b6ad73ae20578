"""Mail: messages from one recipient to another, through the same gate as events."""

import os
from collections.abc import Mapping
from typing import Any

from dingbus import limits
from dingbus.envelope import ValidEnvelope, validate
from dingbus.errors import Refused
from dingbus.message import Receipt
from dingbus.names import MAIL_PREFIX
from dingbus.store import gate, inbox, waiting
from dingbus.store.connection import Store
from dingbus.store.directory import Directory
from dingbus.text import shorten


def send(
    store: Store, to: str, sender: str, key: str | None, content: Mapping[str, Any]
) -> Receipt:
    """`content` holds an envelope's subject, body and options."""
    return gate.admit(store, _envelope(Directory(store), to, sender, key, content))


def reply(
    store: Store, message_id: str, sender: str, key: str | None, content: Mapping[str, Any]
) -> Receipt:
    original = inbox.get(store, message_id)
    if original.sender is None:
        raise Refused(
            "no_sender",
            f"Message {original.id} is an {original.kind} from {original.source}, not mail, so "
            "nobody is there to answer. Use `dingbus send` to write to a recipient.",
            message_id=original.id,
        )
    is_follow_up = original.sender.lower() == sender.lower()
    to = original.recipient if is_follow_up else original.sender
    if not content.get("subject") and original.subject:
        subject = "Re: " + original.subject.removeprefix("Re: ")
        content = {**content, "subject": shorten(subject, limits.SUBJECT_CHARACTERS)}
    envelope = _envelope(Directory(store), to, sender, key, content)
    envelope["thread"] = original.thread
    return gate.admit(store, envelope)


def await_delivery(store: Store, receipt: Receipt, seconds: float) -> Receipt:
    """Wait for the DING, unless a warning already says that none is coming."""
    waiting.wait_for_dings(store, [receipt], 0 if receipt.warnings else seconds)
    return receipt


def _envelope(
    directory: Directory, to: str, sender: str, key: str | None, content: Mapping[str, Any]
) -> ValidEnvelope:
    event_id = os.urandom(8).hex() if key is None else key
    envelope = validate({**content, "recipient": to, "source": "mail", "event_id": event_id})
    # Set after validation, which refuses this prefix to producers.
    envelope["source"] = MAIL_PREFIX + directory.require_live(sender)
    return envelope
