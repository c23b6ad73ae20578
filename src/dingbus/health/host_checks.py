"""What can be wrong with the hosts and with what runs on them, and how to put it right."""

from collections.abc import Iterator
from functools import partial

from dingbus.health.role_checks import (
    dead_ingresses,
    faulty_routes,
    missing_programs,
    stalled_roles,
)
from dingbus.health.snapshot import Snapshot
from dingbus.health.source_checks import faulty_sources
from dingbus.model.status import Finding, Outcome
from dingbus.model.text import counted, some_of
from dingbus.model.times import format_age
from dingbus.spool.refused import LOST_FIX
from dingbus.store.backend.disk import LowDisk


def low_disks(snapshot: Snapshot) -> Iterator[Finding]:
    for host in snapshot.hosts.values():
        if host.low_disk and (host.alive or host.surveyed):
            yield disk_finding(f"the home on {host.name}", host.low_disk, host=host.name)
    if snapshot.server and snapshot.server.rewrite_has_failed:
        yield Finding(
            "disk",
            "warning",
            "Redis could not compact its append-only file, so that goes on growing.",
            "Its disk is probably filling, and its log says so. Free some space, then:",
            "redis-cli BGREWRITEAOF",
        )


def disk_finding(whose: str, disk: LowDisk, host: str | None = None) -> Finding:
    state = "full, so nothing can be stored there" if disk.is_full else "filling"
    return Finding(
        "disk",
        "fault" if disk.is_full else "warning",
        f"The disk of {whose} is {state}: {disk.left} free.",
        "Free some space or enlarge it. Delete nothing in spool/waiting or in Redis's folder.",
        host=host,
    )


def missing_workers(snapshot: Snapshot) -> Iterator[Finding]:
    for host in snapshot.hosts.values():
        if host.lacks_worker:
            seen = host.last_seen("worker")
            since = f"for {format_age(snapshot.age(seen))}" if seen else "yet"
            yield Finding(
                "workers",
                "fault",
                f"No worker has run on {host.name} {since}, "
                f"so nothing happens for {some_of(host.dependents)}.",
                "If one runs there, its log says why Redis does not hear it. "
                "Else start one, or move what depends on it with --host:",
                "dingbus up --detach",
                host=host.name,
            )


def missing_scheduler(snapshot: Snapshot) -> Iterator[Finding]:
    declared = (status.source for status in snapshot.sources if status.state != "stopped")
    recurring = [source.name for source in declared if not (source.follow or source.paused)]
    if recurring and not snapshot.count("scheduler"):
        yield Finding(
            "scheduler",
            "fault",
            f"No scheduler is alive, so no slot comes for {some_of(recurring)}.",
            "Start one, on any host:",
            "dingbus scheduler",
        )


def backlogs(snapshot: Snapshot) -> Iterator[Finding]:
    for host in snapshot.hosts.values():
        # What a dead host last reported may no longer be true, and nobody can mend it from here.
        outcome: Outcome = "fault" if host.alive or host.surveyed else "warning"
        backlog, finding = host.backlog, partial(Finding, "backlog", host=host.name)
        for error in backlog.errors:
            fix = "What waits is kept, and follows by itself once that is mended."
            yield finding(outcome, f"On {host.name}: {error}", fix)
        for account in host.lost:
            yield finding(outcome, account, LOST_FIX)
        if backlog.refused:
            yield finding(
                outcome,
                f"{host.name} keeps {counted(backlog.refused, 'event')} that the gate refused.",
                "Each has its reason beside it, in spool/refused under the home there. "
                "Mend that, send it again, and delete both files:",
                "emit --batch --file FILE.jsonl",
            )
        if host.excess and host.alive and not host.count("ingress"):
            yield finding(
                "fault",
                f"{host.name} keeps {counted(host.excess, 'event')} behind a route's rate limit, "
                "and no ingress runs there to let them through.",
                "Run there:",
                "dingbus serve",
            )
        if (backlog.spooled or backlog.dropped) and not host.alive:
            yield finding(
                "warning",
                f"Nothing takes what waits on {host.name}: {', '.join(backlog.in_words)}.",
                "Run there:",
                "dingbus up --detach",
            )


CHECKS = {
    "disk": (low_disks, "No host reports a filling disk."),
    "workers": (missing_workers, "Every host that needs a worker has one."),
    "programs": (missing_programs, "No worker lacks an agent's program."),
    "scheduler": (missing_scheduler, "No source lacks a scheduler."),
    "progress": (stalled_roles, "No role's work keeps failing or hangs."),
    "sources": (faulty_sources, "No source is late, blocked, parked or failing."),
    "backlog": (backlogs, "Nothing is stuck in a spool or a drop folder."),
    "ingress": (dead_ingresses, "No ingress has fallen silent."),
    "routes": (faulty_routes, "Every declared route is served as its file says."),
}
