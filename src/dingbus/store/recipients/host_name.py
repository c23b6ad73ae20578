"""Fixing the name of a host whose home is older than the file that keeps it."""

from contextlib import suppress

from dingbus import settings
from dingbus.errors import DingbusError
from dingbus.store.backend.steps import Steps, locally, operation
from dingbus.store.recipients import recipients
from dingbus.store.sources import sources
from dingbus.store.stats import heartbeats


@operation
def keep() -> Steps[str]:
    """This host's name. Keeping a wrong one would strand its recipients for good."""
    settings.name_new_home()
    name = settings.host()
    if not settings.fixed_host():
        with suppress(DingbusError):
            if own := (yield from _own_name(name)):
                settings.keep_host(name := own)
    return name


@operation
def recall() -> Steps[None]:
    """Before a declaration, whose default host would otherwise be the machine's name today."""
    if (yield from locally(lambda store: store.private and store.private.folder.exists())):
        yield from keep.steps()


def _own_name(today: str) -> Steps[str | None]:
    """None while there is no telling, since the right name may yet come back."""
    everyone = yield from recipients.declared.steps()
    declared = {each.host for each in everyone if each.status != "retired"}
    declared |= {each.host for each in (yield from sources.declared.steps())}
    if not declared or today in declared:
        return today
    # No other machine can reach a private Redis, so what ran on it, or its only host, is this one.
    have_run = {each.host for each in (yield from heartbeats.everyone.steps())}
    earlier = declared & have_run or declared
    is_private = yield from locally(lambda store: store.private is not None)
    return earlier.pop() if is_private and len(earlier) == 1 else None
