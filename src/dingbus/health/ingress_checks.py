"""What can be wrong with an ingress, and how to put it right."""

from collections.abc import Iterator

from dingbus.health.finding import Finding
from dingbus.health.snapshot import Snapshot
from dingbus.times import format_age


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


CHECKS = {"ingress": (dead_ingresses, "No ingress has fallen silent.")}
