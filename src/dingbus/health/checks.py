"""The checks that `status`, `doctor` and the dashboard all make."""

from collections.abc import Callable, Iterator

from dingbus.health import host_checks, ingress_checks, mail_checks
from dingbus.health.finding import Finding
from dingbus.health.snapshot import Snapshot

# Causes before their effects; each with what `doctor` says when it finds nothing.
CHECKS: dict[str, tuple[Callable[[Snapshot], Iterator[Finding]], str]] = {
    **host_checks.CHECKS,
    **ingress_checks.CHECKS,
    **mail_checks.CHECKS,
}


def find(snapshot: Snapshot) -> list[Finding]:
    """Faults first."""
    found = [finding for check, _ in CHECKS.values() for finding in check(snapshot)]
    return sorted(found, key=lambda finding: finding.outcome != "fault")
