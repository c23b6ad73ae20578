"""Looking at an inbox, and changing its messages.

A caller that acts as one recipient gives it as `owner`, and is refused every other's messages.
"""

import os

from dingbus.errors import Refused
from dingbus.model.message import Message, Trace
from dingbus.model.times import Duration, parse_wait
from dingbus.model.validation import checked
from dingbus.settings import STARTED_VARIABLE
from dingbus.store.agents import sessions
from dingbus.store.backend.steps import (
    Pages,
    Steps,
    count_of,
    operation,
    paged_operation,
)
from dingbus.store.delivery import explanations
from dingbus.store.inbox import changes, inbox, waits
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import directory

# What Claude Code, Codex, pi and a started turn tell the commands that they run.
_SESSION_VARIABLES = (
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
    "PI_SESSION_ID",
    STARTED_VARIABLE,
)
_LATEST_SESSION = ""


@operation
def for_agent(
    name: str, *, include_read: bool, limit: int, scheduled: bool = False
) -> Steps[list[Message]]:
    """What its agent may see: never what is held."""
    yield from sweep.step.steps()
    if scheduled:
        return (yield from inbox.messages.steps(name, ["scheduled"], limit=limit))
    folders = ["unread", "read"] if include_read else ["unread"]
    listing = inbox.messages.steps(name, folders, limit=limit, deliverable=not include_read)
    return (yield from listing)


@operation
def read(message_id: str, *, review: bool = False, owner: str | None = None) -> Steps[Message]:
    """Mark it read: at once, or when the turn finishes if its own agent is the reader.

    A `review` marks nothing, and shows even a held message to anyone but an `owner`.
    """
    callers = list(filter(None, map(os.environ.get, _SESSION_VARIABLES)))
    if owner is not None:
        is_unread = (yield from owned(message_id, owner)).state == "unread"
        review, callers = review and is_unread, [_LATEST_SESSION]
    for session in callers:
        review = review or (yield from sessions.add_to_turn.steps(message_id, session))
    return (yield from changes.change.steps("review" if review else "read", message_id))


@operation
def change(action: changes.Action, message_id: str, *, owner: str | None = None) -> Steps[Message]:
    if owner is not None:
        yield from owned(message_id, owner)
    message = yield from changes.change.steps(action, message_id)
    if action == "decline":
        yield from sweep.step.steps()  # It tells the sender.
    return message


@operation
def retry_failed(name: str) -> Steps[int]:
    return count_of(changes.retry_failed.pages(name))


@operation
def thread(message_id: str) -> Steps[list[Message]]:
    yield from sweep.step.steps()
    return (yield from inbox.thread.steps(message_id))


@operation
def trace(message_id: str) -> Steps[Trace]:
    yield from sweep.step.steps()
    record = yield from inbox.record.steps(message_id)
    found = record.trace
    if record.entry:
        yield from explanations.add_wait(found)
    return found


@paged_operation
def wait(name: str, timeout: Duration | None, *, is_bounded: bool = False) -> Pages[Message]:
    seconds = None if timeout is None else checked("timeout", parse_wait, timeout)
    yield from directory.require_live.steps(name)  # A Redis that is away now is reported at once.
    yield from waits.wait_for_unread.pages(
        name, seconds, limit=waits.MOST_AT_ONCE if is_bounded else None
    )


def owned(message_id: str, owner: str) -> Steps[Message]:
    message = yield from inbox.get.steps(message_id)
    if message.recipient.lower() != owner.lower():
        raise Refused("not_yours", f"Message {message.id} is not in the inbox of {owner}.")
    return message
