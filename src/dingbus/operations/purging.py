"""Deleting messages that have been dealt with."""

from dingbus.errors import InvalidInput
from dingbus.model.times import Duration, parse_duration
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Pages, paged_operation
from dingbus.store.inbox import changes
from dingbus.store.maintenance import sweep


@paged_operation
def purge(name: str, older_than: Duration | None, *, read: bool) -> Pages[bytes]:
    """The ids of those that it deletes."""
    if older_than is None and not read:
        raise InvalidInput("invalid_input", "Say how old, as in --older-than 30d, or 0s for all.")
    seconds = checked("older_than", parse_duration, 0 if older_than is None else older_than)
    yield from sweep.step.steps()
    yield from changes.purge.pages(name, seconds, read=read)
