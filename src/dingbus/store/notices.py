"""Handing waiting messages to one invocation of an agent."""

from datetime import datetime

from dingbus.message import Message
from dingbus.names import check_identifier, name_key
from dingbus.store import inbox, records
from dingbus.store.connection import Store
from dingbus.store.directory import Directory
from dingbus.times import to_millis
from dingbus.validation import checked

DEFAULT_LIMIT = 20
DEFAULT_MAX_CHARS = 8_000


def admit(
    store: Store,
    name: str,
    invocation: str,
    *,
    started_at: datetime | None = None,
    limit: int = DEFAULT_LIMIT,
    max_chars: int = DEFAULT_MAX_CHARS,
) -> list[Message]:
    """`max_chars` counts subjects and bodies. The first message is admitted even if longer."""
    checked("invocation", check_identifier, invocation)
    Directory(store).require_live(name)
    latest = to_millis(started_at) if started_at else ""
    admitted = store.run("next", name_key(name), invocation, latest, limit, max_chars)
    return list(inbox.with_bodies(store, map(records.message_from, admitted)))
