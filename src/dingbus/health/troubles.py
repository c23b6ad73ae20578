"""The checks that `status`, `doctor` and the dashboard all make."""

from collections.abc import Callable, Iterator

from dingbus.health import host_checks, mail_checks
from dingbus.health.finding import Finding
from dingbus.health.snapshot import Snapshot

# Causes before their effects; each with what `doctor` says when it finds nothing.
CHECKS: dict[str, tuple[Callable[[Snapshot], Iterator[Finding]], str]] = {
    "memory": (host_checks.full_redis, "Redis is not near a maxmemory limit."),
    "workers": (host_checks.missing_workers, "Every host that needs a worker has one."),
    "scheduler": (host_checks.missing_scheduler, "No source lacks a scheduler."),
    "ingress": (host_checks.dead_ingresses, "No ingress has fallen silent."),
    "dings": (mail_checks.failed_dings, "No unread message has a failed DING."),
    "stranded": (mail_checks.stranded_mail, "Nothing has waited longer than its alert_after."),
    "room": (mail_checks.full_inboxes, "No inbox is full."),
    "sources": (host_checks.faulty_sources, "No source is late, blocked or parked."),
    "backlog": (host_checks.backlogs, "Nothing is stuck in a spool or a drop folder."),
    "alerts": (mail_checks.unseen_alerts, "No new alert waits for postmaster."),
}


def find(snapshot: Snapshot) -> list[Finding]:
    """Faults first."""
    found = [finding for check, _ in CHECKS.values() for finding in check(snapshot)]
    return sorted(found, key=lambda finding: finding.outcome != "fault")
