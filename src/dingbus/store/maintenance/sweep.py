"""Finishing what is due or was left half-done: expiry, expectations, retirements and alerts.

Roles sweep every second until nothing is left. Every reader first takes one small step, so that an
inbox works with no worker, and another inbox's backlog costs it next to nothing.
"""

from dingbus.store.backend.steps import Steps, operation, pairs, script
from dingbus.store.maintenance import retention


@operation
def step(*, is_small: bool = True) -> Steps[bool]:
    """Says whether anything moved, or is still due."""
    more, pending, retiring, is_expectation_due, is_retention_due = yield from _sweep()
    # Roles have a task for it, so that nothing which waits for the sweep waits for deleting.
    if is_retention_due and is_small:
        yield from retention.step.steps()
    if is_expectation_due:
        from dingbus.store.expectations import looks

        more |= yield from looks.judge_some(is_small=is_small)
    if not (pending or retiring):
        return more
    # They need the gate, which most readers never load.
    from dingbus.store.maintenance import alerts, retirement

    moved = False
    for key in retiring:
        moved |= yield from retirement.pass_on_some(key.decode(), is_small=is_small)
    if moved:
        more, pending, *_ = yield from _sweep()
    return (yield from alerts.raise_pending(pending)) or moved or more


@operation
def finish() -> Steps[None]:
    while (yield from step.steps(is_small=False)):
        pass


@operation
def let_appear() -> Steps[None]:
    """Only the scheduled messages whose time has come, which cannot wait a second."""
    while (yield from script("maintenance/appear")):
        pass


def _sweep(
    *, is_ruled: bool = False
) -> Steps[tuple[bool, dict[bytes, bytes], list[bytes], int, int]]:
    more, pending, retiring, questions, *others_due = yield from script("maintenance/sweep")
    if questions and not is_ruled:
        from dingbus.store.delivery import rulings

        yield from rulings.note(questions)
        return (yield from _sweep(is_ruled=True))
    return bool(more), pairs(pending), retiring, others_due[0], others_due[1]
