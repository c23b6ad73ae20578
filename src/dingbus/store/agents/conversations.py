"""Which conversation a started agent keeps for each group, and what its turns add to the trace."""

from collections.abc import Sequence
from itertools import chain

from dingbus.model.message import Message
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, command, operation, script

MOST_FACTS = 10  # In one call.


@operation
def find(recipient_key: str, group: str | None) -> Steps[str | None]:
    found = yield from command("HGET", keys.CONVERSATIONS + recipient_key, group or "")
    return found.decode() if found else None


@operation
def record(
    messages: Sequence[Message], conversation: str, facts: Sequence[tuple[str, str]]
) -> Steps[None]:
    """For the messages of one turn. An empty `conversation` leaves the group's as it is."""
    key, group = messages[0].recipient.lower(), messages[0].group or ""
    ids = " ".join(each.id for each in messages)
    yield from script("agents/record_turn", key, group, conversation, ids, *chain(*facts))
