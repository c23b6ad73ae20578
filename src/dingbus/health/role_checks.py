"""What can be wrong with a role that was started, and how to put it right."""

import shlex
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from dingbus.health.hosts import Host
from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.text import some_of
from dingbus.model.times import format_age
from dingbus.store.stats.heartbeats import Stall

_RESTART = "Look for a disk or a mount that does not answer, then restart the role."
_NEW_SECRET = "It takes a new secret from its --env-file at once; without one, restart it."


def stalled_roles(snapshot: Snapshot) -> Iterator[Finding]:
    """Those whose heart beats while their work fails or hangs."""
    for host in snapshot.hosts.values():
        # Workers die with their supervisor, which beats as `spool`, so this one is frozen.
        if host.count("worker") and host.has_lost("spool"):
            yield Finding(
                "progress",
                "fault",
                f"On {host.name}, the process that supervises the workers has fallen silent, "
                "so nothing drains the spool or retries a DING.",
                _RESTART,
                host=host.name,
            )
        for stall, pid in _one_for_each_activity(host):
            what = f"On {host.name}, the task `{stall.activity}` (process {pid})"
            age = format_age(stall.seconds)
            if stall.cause:
                message = f"{what} has kept failing for {age}: {stall.cause}"
                fix = "Mend that cause, and it goes on by itself. The role's log has more."
            else:
                message = f"{what} has hung for {age}."
                fix = _RESTART
            yield Finding("progress", "fault", message, fix, host=host.name)


def _one_for_each_activity(host: Host) -> list[tuple[Stall, int]]:
    """Several processes may share a stall. A report with a cause says the most."""
    reports = [(stall, each.pid) for each in host.alive for stall in each.stalls]
    reports.sort(key=lambda report: (bool(report[0].cause), report[0].seconds))
    return sorted({stall.activity: (stall, pid) for stall, pid in reports}.values())


def dead_ingresses(snapshot: Snapshot) -> Iterator[Finding]:
    """Another host may serve its routes, so this is a warning, and it passes."""
    for host in snapshot.hosts.values():
        if host.has_lost("ingress"):
            yield Finding(
                "ingress",
                "warning",
                f"The ingress on {host.name} fell silent "
                f"{format_age(snapshot.age(host.last_seen('ingress') or 0))} ago.",
                "If it should still take webhooks, run there:",
                "dingbus serve",
                host=host.name,
            )


def faulty_routes(snapshot: Snapshot) -> Iterator[Finding]:
    ingresses = [
        each for host in snapshot.hosts.values() for each in host.alive if each.role == "ingress"
    ]
    for each in ingresses:
        fault = partial(Finding, "routes", "fault", host=each.host)
        if mistake := each.details.get("mistake"):
            yield fault(
                f"The ingress on {each.host} goes on with its old routes. {mistake}",
                f"Mend {each.details['file']} there, and the ingress follows it. {_NEW_SECRET}",
            )
        for missing in each.details.get("secrets", ()):
            yield fault(
                f"On {each.host}, {missing}",
                f"With no secret at all, requests get 503 meanwhile. {_NEW_SECRET}",
            )
    served = {name.lower() for each in ingresses for name in each.details.get("routes", ())}
    unserved = sorted(
        (r.declared_in, r.name) for r in snapshot.routes if r.name.lower() not in served
    )
    for declared_in, pairs in groupby(unserved, key=itemgetter(0)):
        host, _, file = declared_in.partition(":")
        yield Finding(
            "routes",
            "fault",
            f"No ingress serves {some_of([f'/{name}' for _, name in pairs])}, of {file} on {host}.",
            "For a route that is no longer wanted, take it out of that file and run "
            "`dingbus apply` there. Else run there:",
            shlex.join(["dingbus", "serve", "-f", file]),
            host=host,
        )


def missing_programs(snapshot: Snapshot) -> Iterator[Finding]:
    """As the worker finds them, whose PATH may not be that of whoever asks."""
    for host in snapshot.hosts.values():
        reports = (each.details.get("cannot_start", {}) for each in host.alive)
        for name, cause in ChainMap(*reports).items():
            yield Finding(
                "programs",
                "fault",
                f"The worker on {host.name} cannot run the agent of {name}: {cause}.",
                "Install it there, or restart the worker with a PATH that has it.",
                host=host.name,
                recipient=name,
            )
