"""Deleting messages that have been dealt with."""

from dingbus.model.times import Duration, parse_duration
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.inbox import changes
from dingbus.store.maintenance import sweep


@operation
def purge(name: str, older_than: Duration) -> Steps[int]:
    seconds = checked("older_than", parse_duration, older_than)
    yield from sweep.step.steps()
    return (yield from changes.purge.steps(name, seconds))
