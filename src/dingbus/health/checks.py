"""The checks that `status`, `doctor` and the dashboard all make."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from dingbus.health import expectation_checks, host_checks, mail_checks, memory
from dingbus.health.snapshot import Snapshot, take
from dingbus.model.status import Finding, Status
from dingbus.store.backend.steps import Steps, operation

if TYPE_CHECKING:
    from dingbus.model.replicas import ReplicatedBus

# A check's name, what it found, and what `doctor` says if that is nothing.
Outcome: TypeAlias = tuple[str, list[Finding], str]

# Causes before their effects; each with what `doctor` says when it finds nothing.
CHECKS: dict[str, tuple[Callable[[Snapshot], Iterator[Finding]], str]] = {
    **memory.CHECKS,
    **host_checks.CHECKS,
    **mail_checks.CHECKS,
    **expectation_checks.CHECKS,
}
_OF_A_SOURCE = (
    "name", "host", "state", "detail", "last_slot", "next_slot", "last_success", "last_outcome",
)  # fmt: skip


def outcomes(snapshot: Snapshot) -> Iterator[Outcome]:
    if snapshot.replicated:
        yield from of_replicas(snapshot.replicated)
    for name, (check, all_is_well) in CHECKS.items():
        yield name, list(check(snapshot)), all_is_well


def of_replicas(bus: "ReplicatedBus") -> Iterator[Outcome]:
    from dingbus.health import replica_checks

    for name, (check, all_is_well) in replica_checks.CHECKS.items():
        yield name, list(check(bus)), all_is_well


def find(snapshot: Snapshot) -> list[Finding]:
    """Faults first."""
    found = [finding for _, findings, _ in outcomes(snapshot) for finding in findings]
    return sorted(found, key=lambda finding: finding.outcome != "fault")


@operation
def status() -> Steps[Status]:
    taken = yield from take.steps()
    sources = (each.to_json() for each in taken.sources)
    return Status(
        taken.at,
        [host.to_json() for host in taken.hosts.values()],
        [inbox.to_json() for inbox in taken.inboxes],
        [{key: source[key] for key in _OF_A_SOURCE} for source in sources],
        find(taken),
        [each.to_json() for each in taken.standings()],
        taken.replicated.to_json() if taken.replicated else None,
        memory=taken.memory,
    )
