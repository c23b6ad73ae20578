"""Handing waiting messages to one invocation of an agent."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from dingbus.errors import InvalidInput
from dingbus.model import limits
from dingbus.model.message import Message
from dingbus.model.names import check_identifier, name_key
from dingbus.model.times import to_millis
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, operation, script
from dingbus.store.inbox import inbox, signals
from dingbus.store.inbox.signals import NotYet
from dingbus.store.recipients import directory

DEFAULT_LIMIT = 20
DEFAULT_MAX_CHARS = 8_000
# The `max_chars` at which no message is cut.
UNCUT = limits.BODY_BYTES + limits.SUBJECT_CHARACTERS

_REMEMBERED_SECONDS = 7 * 86_400
# Long enough for a script that is sent again.
_BRIEFLY_REMEMBERED_SECONDS = 60


@operation
def take(
    name: str,
    invocation: str,
    *,
    started_at: datetime | None = None,
    limit: int = DEFAULT_LIMIT,
    max_chars: int = DEFAULT_MAX_CHARS,
    lease: float = limits.LEASE_SECONDS,
    wait: float = 0,
    is_poll: bool = False,
    may_repeat: bool = True,
    passing_over: Sequence[str] = (),
) -> Steps[list[Message]]:
    """`max_chars` counts subjects and bodies. A first message that is longer is cut to fit.

    An invocation that nobody `may_repeat` is soon forgotten.
    """
    if limit < 1 or max_chars < 1:
        raise InvalidInput("invalid_input", "limit and max_chars must be at least 1.")
    checked("invocation", check_identifier, invocation)
    turn = {
        "invocation": invocation,
        "limit": min(limit, 2**40),
        "room": min(max_chars, 2**40),
        "lease": round(lease * 1000),
        "remembered": 1000 * (_REMEMBERED_SECONDS if may_repeat else _BRIEFLY_REMEMBERED_SECONDS),
        "passing_over": dict.fromkeys(passing_over, True),
        **({"started_at": to_millis(started_at)} if started_at else {}),
    }
    look = partial(_take_now, name, turn)
    found = signals.until(name_key(name), look, wait, sweeps=not is_poll, is_poll=is_poll)
    messages = (yield from found) or []
    if messages:
        _cut(messages[0], max_chars)
    return messages


def _take_now(name: str, turn: dict[str, Any]) -> Steps[list[Message] | NotYet | None]:
    ids: list[bytes] = []
    lease_ends = []
    cursor, room = b"-", turn["room"]
    while cursor:
        step = json.dumps({**turn, "room": room})
        reply = yield from script("inbox/next", name_key(name), step, cursor, len(ids))
        if reply is None:
            yield from directory.require_live.steps(name)
        elif reply != b"again":
            listed, room, cursor, lease_end = reply
            ids = listed.split()
            lease_ends += [lease_end / 1000] if lease_end else []
    if ids:
        return (yield from inbox.with_bodies.steps((yield from inbox.fetch.steps(ids))))
    return NotYet(min(lease_ends)) if lease_ends else None


def _cut(message: Message, max_chars: int) -> None:
    text = (message.body or b"").decode(errors="surrogateescape")
    room = max(max_chars - len(message.subject), 0)
    message.body = text[:room].encode(errors="surrogateescape")
