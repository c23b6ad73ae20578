"""Giving a message its result, and fetching a result's body."""

from typing import Any

from dingbus.errors import Refused
from dingbus.model.message import Message
from dingbus.model.names import name_key
from dingbus.model.result import Status
from dingbus.model.times import format_time
from dingbus.store import keys, records
from dingbus.store.backend.steps import Steps, command, operation, script
from dingbus.store.inbox import inbox


@operation
def finish(
    message_id: str, status: Status, body: bytes = b"", *, owner: str | None = None
) -> Steps[Message]:
    """Returns the message as it is afterwards. To an `owner`, another's message is unknown."""
    outcome, *found = yield from script(
        "results/finish", inbox.check_id(message_id), status, body, name_key(owner) if owner else ""
    )
    if outcome == b"unknown_message":
        raise inbox.unknown_message(message_id)
    message = records.message_from(*found)
    if outcome == b"wrong_state":
        raise Refused("wrong_state", _why_not(message), message_id=message.id, state=message.state)
    return message


@operation
def with_body(message: Message) -> Steps[Message]:
    """Fill in the body of its result, if it has one. It stays None once the message is purged."""
    if result := message.result:
        result.body = (yield from command("HGET", keys.RESULTS, message.id)) if result.size else b""
    return message


def look(message_id: str, party: str) -> Steps[Any]:
    return script("results/look", message_id, party)


@operation
def body_shown_to(message_id: str, name: str) -> Steps[bytes | None]:
    """Its result's body, unless that is a reply which has not been approved."""
    reply = yield from look(message_id, name_key(name))
    return reply[1] if isinstance(reply, list) else None


@operation
def excerpt(message_id: str, length: int) -> Steps[bytes]:
    """The start of its result's body."""
    return script("results/excerpt", message_id, length)


def _why_not(message: Message) -> str:
    if first := message.result:
        return (
            f"Message {message.id} has had the result {first.status} since "
            f"{format_time(first.at)}, and the first result stands. "
            f"`dingbus await {message.id}` prints it."
        )
    way_out = "Approve it first." if message.state == "held" else "It can have no result."
    return f"Message {message.id} is {message.state}. {way_out}"
