"""What readers and producers do to stored messages."""

import json
from typing import Literal

from dingbus.errors import Refused
from dingbus.model.message import Message
from dingbus.model.names import check_identifier, name_key
from dingbus.model.times import format_duration
from dingbus.model.validation import checked
from dingbus.store import records
from dingbus.store.backend.steps import Pages, Steps, operation, paged_operation, script
from dingbus.store.inbox import inbox
from dingbus.store.recipients import directory
from dingbus.store.results import results

Action = Literal[
    "read", "review", "archive", "withdraw", "retry", "approve", "decline", "extend", "release"
]

_NEEDS = {
    "archive": "Approve or decline it first.",
    "withdraw": "Only a message that nobody has read can be withdrawn.",
    "retry": "Only an unread message gets a DING. `dingbus release` gives back a read one.",
    "approve": "Only a held message can be approved.",
    "decline": "Only a held message can be declined.",
    "extend": "Only an unread message has a lease.",
    "release": "Only a taken or a read message can be given back.",
}
# The code and the words for each of the script's other refusals.
_REFUSALS = {
    b"not_taken": ("wrong_state", "is not taken, so it has no lease. `dingbus next` takes it."),
    b"lease_lost": ("lease_lost", "has gone to another taker than this invocation. Leave it."),
    b"past_deadline": ("wrong_state", "would expire at once, so it stays read."),
    b"recipient_retired": ("recipient_retired", "is in a retired inbox. Restore that first."),
}


@operation
def change(
    action: Action,
    message_id: str,
    *,
    owner: str | None = None,
    invocation: str | None = None,
    lease: float | None = None,
) -> Steps[Message]:
    """Returns the message as it is afterwards; `read` and `review` include its body.

    To an `owner`, another's message is unknown.
    """
    terms: dict[str, str | int] = {}
    if owner is not None:
        terms["owner"] = name_key(owner)
    if invocation is not None:
        terms["invocation"] = checked("invocation", check_identifier, invocation)
    if lease is not None:
        terms |= {"lease": round(lease * 1000), "lease_in_words": format_duration(lease)}
    outcome, *found = yield from script(
        "inbox/change", action, inbox.check_id(message_id), json.dumps(terms)
    )
    if outcome == b"unknown_message":
        raise inbox.unknown_message(message_id)
    message = records.message_from(*found)
    if outcome == b"done":
        return message if message.body is None else (yield from results.with_body.steps(message))
    if outcome == b"withheld":
        raise inbox.withheld(message.id, state=message.state)
    code, why = _REFUSALS.get(outcome) or ("wrong_state", f"is {message.state}. {_NEEDS[action]}")
    raise Refused(code, f"Message {message.id} {why}", message_id=message.id, state=message.state)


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


@paged_operation
def purge(name: str, older_than: float, *, read: bool) -> Pages[bytes]:
    """Delete archived, gone and perhaps read messages stored at least `older_than` seconds ago."""
    least_age = round(older_than * 1000)
    while purged := (yield from script("inbox/purge", name_key(name), least_age, int(read))):
        yield purged
    if purged is None:
        raise (yield from directory.unknown.steps(name))
