"""Mail: messages from one recipient to another, through the same gate as events."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dingbus.errors import RedisAway, Refused
from dingbus.model import limits
from dingbus.model.envelope import ValidEnvelope, checked_body, validate
from dingbus.model.message import GONE, Message, Trace
from dingbus.model.names import MAIL_PREFIX, check_identifier
from dingbus.model.receipt import Receipt
from dingbus.model.text import shorten
from dingbus.model.times import format_time
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.gate import gate
from dingbus.store.inbox import inbox, waits
from dingbus.store.mail import addresses
from dingbus.store.recipients import directory
from dingbus.store.results import results
from dingbus.store.stats import stats


@operation
def send(to: str, sender: str, key: str | None, content: Mapping[str, Any]) -> Steps[Receipt]:
    """`to` is a name or a folder. `content` holds an envelope's subject, body and options."""
    to = yield from addresses.resolve(to)
    envelope = yield from _envelope(to, sender, key, content)
    return (yield from gate.accept.steps(envelope))


@operation
def reply(
    message_id: str, sender: str, key: str | None, content: Mapping[str, Any]
) -> Steps[Receipt]:
    """From its recipient, a reply is also the message's result, in the same write."""
    original = yield from inbox.get.steps(message_id)
    if original.sender is None:
        return (yield from _answer_event(original, sender, content))
    is_follow_up = original.sender.lower() == sender.lower()
    to = original.recipient if is_follow_up else original.sender
    if not content.get("subject") and original.subject:
        subject = "Re: " + original.subject.removeprefix("Re: ")
        content = {**content, "subject": shorten(subject, limits.SUBJECT_CHARACTERS)}
    envelope = yield from _envelope(to, sender, key, content)
    envelope["thread"] = original.thread
    if original.recipient.lower() == sender.lower():
        envelope["answers"] = original.id
    return (yield from gate.accept.steps(envelope))


def _answer_event(event: Message, sender: str, content: Mapping[str, Any]) -> Steps[Receipt]:
    if event.recipient.lower() != sender.lower():
        raise Refused(
            "no_sender",
            f"Message {event.id} is an {event.kind} from {event.source}, not mail, so only its "
            f"recipient, {event.recipient}, can answer it. Use `dingbus send` to write to someone.",
            message_id=event.id,
        )
    done = yield from results.finish.steps(event.id, "done", checked_body(content.get("body", b"")))
    return Receipt(
        "done", done.recipient, done.id, done.source, done.event_id, done.created_at, [],
        done.state, done.delivery, done.result,
    )  # fmt: skip


@operation
def await_delivery(receipt: Receipt, seconds: float) -> Steps[Receipt]:
    """Wait for the DING, if one is coming. A DING that has not arrived yet counts as queued."""
    if receipt.outcome == "done":
        return receipt
    is_coming = not (receipt.warnings and (yield from _must_wait(receipt)))
    yield from waits.wait_for_dings.steps([receipt], seconds if is_coming else 0)
    if receipt.delivery == "attempted":
        receipt.delivery = "queued"
    if is_coming and receipt.state == "unread" and receipt.delivery != "delivered":
        with suppress(RedisAway, Refused):
            receipt.warnings += _setbacks((yield from inbox.trace.steps(receipt.message_id)))
    return receipt


def _must_wait(receipt: Receipt) -> Steps[bool]:
    with suppress(RedisAway):
        return any((yield from stats.warnings.steps([receipt.recipient])))
    return True


def summary_of(receipt: Receipt) -> str:
    """One line for awaited mail. Mail that will not be read is never called delivered."""
    if receipt.outcome == "done":
        return f"done {receipt.message_id}"
    fate = (
        receipt.state
        if receipt.state in (*GONE, "purged", "scheduled")
        else receipt.delivery or "queued"
    )
    repeat = " (it had been sent before)" if receipt.outcome == "deduplicated" else ""
    return f"{fate} {receipt.message_id} for {receipt.recipient}{repeat}"


def _setbacks(trace: Trace) -> list[str]:
    return [
        f"{trace.message.recipient} could not be woken, since {format_time(fact.at)}: "
        f"{fact.detail}."
        for fact in trace.history
        if fact.what in ("deferred", "error")
    ][-1:]


def _envelope(
    to: str, sender: str, key: str | None, content: Mapping[str, Any]
) -> Steps[ValidEnvelope]:
    event_id = os.urandom(8).hex() if key is None else checked("key", check_identifier, key)
    envelope = validate({**content, "recipient": to, "source": "mail", "event_id": event_id})
    # Set after validation, which refuses this prefix to producers.
    envelope["source"] = MAIL_PREFIX + (yield from directory.require_live.steps(sender))
    return envelope
