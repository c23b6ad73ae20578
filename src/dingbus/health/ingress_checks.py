"""What can be wrong with an ingress, and how to put it right."""

from collections.abc import Iterator

from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.times import format_age


def dead_ingresses(snapshot: Snapshot) -> Iterator[Finding]:
    """Nothing on the bus says where one should run, so this is a warning, and it passes."""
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


def outdated_routes(snapshot: Snapshot) -> Iterator[Finding]:
    for host in snapshot.hosts.values():
        for each in host.alive:
            if each.role == "ingress" and (mistake := each.details.get("mistake")):
                yield Finding(
                    "routes",
                    "fault",
                    f"The ingress on {host.name} goes on with its old routes. {mistake}",
                    f"Mend {each.details['file']} there, and the ingress follows it. "
                    "A secret that is new to its environment needs a restart.",
                    host=host.name,
                )


CHECKS = {
    "ingress": (dead_ingresses, "No ingress has fallen silent."),
    "routes": (outdated_routes, "No ingress has a mistake in its file."),
}
