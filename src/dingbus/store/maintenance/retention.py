"""Deleting what has been kept for as long as its recipient's `retain`."""

from dingbus.store.backend.steps import Steps, operation, script


@operation
def step() -> Steps[bool]:
    """Says whether more is due."""
    return bool((yield from script("maintenance/retention")))


@operation
def finish() -> Steps[None]:
    while (yield from step.steps()):
        pass
