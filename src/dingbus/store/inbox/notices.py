"""Handing waiting messages to one invocation of an agent."""

from datetime import datetime

from dingbus.errors import InvalidInput
from dingbus.model.message import Message
from dingbus.model.names import check_identifier, name_key
from dingbus.model.times import to_millis
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, operation, script
from dingbus.store.inbox import inbox
from dingbus.store.recipients import directory

DEFAULT_LIMIT = 20
DEFAULT_MAX_CHARS = 8_000


@operation
def take(
    name: str,
    invocation: str,
    *,
    started_at: datetime | None = None,
    limit: int = DEFAULT_LIMIT,
    max_chars: int = DEFAULT_MAX_CHARS,
) -> Steps[list[Message]]:
    """`max_chars` counts subjects and bodies. A first message that is longer is cut to fit."""
    if limit < 1 or max_chars < 1:
        raise InvalidInput("invalid_input", "limit and max_chars must be at least 1.")
    checked("invocation", check_identifier, invocation)
    yield from directory.require_live.steps(name)
    latest = to_millis(started_at) if started_at else ""
    ids: list[bytes] = []
    room, has_more = min(max_chars, 2**50), True
    while has_more:
        arguments = (name_key(name), invocation, latest, limit, room, len(ids))
        if (reply := (yield from script("inbox/next", *arguments))) != b"again":
            listed, room, has_more = reply
            ids = listed.split()
    messages = yield from inbox.with_bodies.steps((yield from inbox.fetch.steps(ids)))
    if messages:
        _cut(messages[0], max_chars)
    return messages


def _cut(message: Message, max_chars: int) -> None:
    text = (message.body or b"").decode(errors="surrogateescape")
    room = max(max_chars - len(message.subject), 0)
    message.body = text[:room].encode(errors="surrogateescape")
