"""Declaring, listing and retiring recipients. `warn` gets what the caller would not expect."""

from collections.abc import Callable, Mapping
from typing import Any

from dingbus import logs
from dingbus.model.names import POSTMASTER
from dingbus.model.recipient import Recipient
from dingbus.model.recipient_warnings import policy_warnings, transport_warnings
from dingbus.model.text import counted
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import directory, host_name, recipients
from dingbus.store.stats import stats

Warn = Callable[[str], None]

set_status, restore = recipients.set_status, recipients.restore


@operation
def add(
    name: str, options: Mapping[str, Any], *, warn: Warn = logs.warning
) -> Steps[tuple[str, Recipient | None, Recipient]]:
    """Returns "created", "changed" or "unchanged", and the recipient as it was and as it is."""
    yield from host_name.recall.steps()
    before, after = yield from recipients.add.steps(name, options)
    for warning in transport_warnings(before, after) + policy_warnings(after, options):
        warn(warning)
    if after.supervisor and not (yield from directory.is_live.steps(after.supervisor)):
        warn(f"{after.supervisor} is not a live recipient, so alerts go to postmaster.")
    is_same = before and before.model_dump() == after.model_dump()
    return "unchanged" if is_same else "changed" if before else "created", before, after


@operation
def retire(name: str, successor: str | None, *, warn: Warn = logs.warning) -> Steps[Recipient]:
    """Close its gate, and pass on as much as the successor has room for."""
    retired = yield from recipients.retire.steps(name, successor)
    yield from sweep.finish.steps()
    [counts] = yield from stats.counts.steps([retired.key])
    if left := counts.scheduled + counts.held + counts.unread:
        warn(f"{counted(left, 'message')} will be forwarded once the successor has room.")
    return retired


@operation
def find(
    name: str | None = None, *, with_postmaster: bool = False, sweeps: bool = True
) -> Steps[list[Recipient]]:
    """The one that is named, or all. The postmaster exists even if nobody has declared it."""
    if sweeps:
        yield from sweep.step.steps()
    if name is not None:
        return [(yield from recipients.get.steps(name))]
    found = yield from recipients.declared.steps()
    if with_postmaster and not any(each.key == POSTMASTER for each in found):
        found.append((yield from recipients.get.steps(POSTMASTER)))
    return found


@operation
def with_counts(name: str | None = None) -> Steps[list[tuple[Recipient, stats.Counts]]]:
    found = yield from find.steps(name)
    counts = yield from stats.counts.steps([each.key for each in found])
    return list(zip(found, counts, strict=True))
