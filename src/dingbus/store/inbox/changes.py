"""What readers and producers do to stored messages."""

from typing import Literal

from dingbus.errors import Refused
from dingbus.model.message import Message
from dingbus.model.names import name_key
from dingbus.store import records
from dingbus.store.backend.steps import Pages, Steps, operation, paged_operation, script
from dingbus.store.inbox import inbox
from dingbus.store.recipients import directory
from dingbus.store.results import results

Action = Literal["read", "review", "archive", "withdraw", "retry", "approve", "decline"]

_NEEDS = {
    "archive": "Approve or decline it first.",
    "withdraw": "Only a message that nobody has read can be withdrawn.",
    "retry": "Only an unread message gets a DING.",
    "approve": "Only a held message can be approved.",
    "decline": "Only a held message can be declined.",
}


@operation
def change(action: Action, message_id: str) -> Steps[Message]:
    """Returns the message as it is afterwards; `read` and `review` include its body."""
    outcome, *found = yield from script("inbox/change", action, inbox.check_id(message_id))
    if outcome == b"unknown_message":
        raise inbox.unknown_message(message_id)
    message = records.message_from(*found)
    about = {"message_id": message.id, "state": message.state}
    if outcome == b"withheld":
        raise Refused(
            "message_held",
            f"Message {message.id} has not been approved, so its body is withheld. "
            "The owner of the inbox decides with `dingbus approve` or `dingbus decline`.",
            **about,
        )
    if outcome == b"wrong_state":
        cause = f"Message {message.id} is {message.state}. {_NEEDS[action]}"
        raise Refused("wrong_state", cause, **about)
    return message if message.body is None else (yield from results.with_body.steps(message))


@paged_operation
def retry_failed(name: str) -> Pages[Message]:
    """Put each unread message whose DING failed back in the queue, oldest first."""
    cursor = b""
    while reply := (yield from script("inbox/retry_failed", name_key(name), cursor)):
        cursor, retried = reply
        yield list(map(records.message_from, retried))
        if not cursor:
            return
    raise (yield from directory.unknown.steps(name))


@operation
def purge(name: str, older_than: float) -> Steps[int]:
    """Delete archived and gone messages stored at least `older_than` seconds ago."""
    total, least_age = 0, round(older_than * 1000)
    while purged := (yield from script("inbox/purge", name_key(name), least_age)):
        total += purged
    if purged is None:
        raise (yield from directory.unknown.steps(name))
    return total
