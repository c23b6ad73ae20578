"""Finding messages."""

from dingbus.errors import InvalidInput
from dingbus.model.message import Message
from dingbus.store.backend.steps import Pages, paged_operation
from dingbus.store.inbox import inbox
from dingbus.store.maintenance import sweep


@paged_operation
def ls(
    name: str,
    *,
    unread: bool,
    scheduled: bool,
    archive: bool,
    everything: bool,
    source: str | None,
    event_id: str | None,
    limit: int | None,
) -> Pages[Message]:
    folders = inbox.choose_folders(
        unread=unread, scheduled=scheduled, archived=archive, everything=everything
    )
    if limit is not None and limit < 0:
        raise InvalidInput("invalid_input", "limit: must not be negative.")
    yield from sweep.step.steps()
    yield from inbox.messages.pages(name, folders, source=source, event_id=event_id, limit=limit)
