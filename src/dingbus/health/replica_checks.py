"""What keeps a replicated bus from surviving the loss of a machine."""

from collections.abc import Iterator
from functools import partial

from dingbus.model.replicas import ReplicatedBus, Server
from dingbus.model.status import Finding
from dingbus.model.text import counted

_FEWEST_MACHINES = 3
_LONGEST_DOWN_AFTER = 5
_TROUBLE = {
    "down": "does not answer",
    "detached": "does not follow the primary",
    "replica": "has stopped confirming writes",
}
_SET_THERE = "Put this in its configuration, and apply it now with redis-cli there:"


def servers(bus: ReplicatedBus) -> Iterator[Finding]:
    finding = partial(Finding, "replicas")
    if bus.servers[0].is_in_step and not bus.takes_writes:
        yield finding(
            "fault",
            "Too few replicas follow the primary, so nothing is accepted, read or delivered.",
            "Bring one back. Until then producers try again, or spool.",
        )
    for server in bus.servers:
        if server.state == "copying":
            yield finding("warning", f"The server at {server.address} is still copying the bus.")
        elif not server.is_in_step:
            yield finding(
                "fault",
                f"The server at {server.address} {_TROUBLE[server.state]}, "
                "so the bus may not survive the loss of another.",
                "Start it, or see its log. If it is gone for good, run on each sentinel in turn:",
                f"SENTINEL RESET {bus.service}",
            )


def sentinels(bus: ReplicatedBus) -> Iterator[Finding]:
    finding = partial(Finding, "sentinels")
    if bus.sentinels_up < bus.quorum:
        yield finding("fault", f"Only {bus.sentinels_in_words}", "Start the others.")
    for each in bus.sentinels:
        if each.primary is None:
            message = f"The sentinel at {each.address} does not answer."
            yield finding("warning", message, "Start it, or see its log.")
        elif each.primary != bus.servers[0].address:
            yield finding(
                "warning",
                f"The sentinel at {each.address} still takes {each.primary} for the primary.",
                "That ends seconds after a failover. If it lasts, it cannot reach the others.",
            )


def settings(bus: ReplicatedBus) -> Iterator[Finding]:
    """Each one under which a failover could still lose an event, or would not go on."""
    warning = partial(Finding, "failover", "warning")
    for server in bus.servers:
        yield from _settings_of(server, bus)
    priorities = {each.address: each.priority for each in bus.servers if each.priority is not None}
    if len(set(priorities.values())) > 1 or 0 in priorities.values():
        listed = ", ".join(f"{priority} at {address}" for address, priority in priorities.items())
        yield warning(
            f"replica-priority is {listed}: a replica that is behind can be promoted.",
            "A new server has 0 until it is full. Otherwise give all the same:",
            "CONFIG SET replica-priority 100",
        )
    for count, what in ((len(bus.servers), "server"), (bus.sentinels_known, "sentinel")):
        if count < _FEWEST_MACHINES:
            yield warning(
                f"With {counted(count, what)}, the bus stops when one is lost.",
                "Run three, each on a machine of its own.",
            )
    if len(bus.sentinels) < bus.sentinels_known:
        yield warning(
            f"The URL names {len(bus.sentinels)} of {bus.sentinels_known} sentinels, "
            "so a failover that another begins can go unseen.",
            "Name all in DINGBUS_URL. If one is gone for good, run on each sentinel in turn:",
            f"SENTINEL RESET {bus.service}",
        )
    if bus.quorum >= bus.sentinels_known >= _FEWEST_MACHINES:
        yield warning(
            "A failover needs every sentinel, so the loss of a machine stops the bus.",
            "Run on each sentinel:",
            f"SENTINEL SET {bus.service} quorum {bus.sentinels_known // 2 + 1}",
        )
    if bus.down_after > _LONGEST_DOWN_AFTER:
        yield warning(
            f"The sentinels wait {bus.down_after:g}s for a silent primary, as does every event.",
            "Run on each sentinel:",
            f"SENTINEL SET {bus.service} down-after-milliseconds 2000",
        )


def _settings_of(server: Server, bus: ReplicatedBus) -> Iterator[Finding]:
    def warning(setting: str, effect: str, better: str) -> Finding:
        message = f"{setting} at {server.address}: {effect}."
        return Finding("failover", "warning", message, _SET_THERE, f"CONFIG SET {better}")

    durable = "appendonly yes appendfsync always"
    if server.fsync == "off":
        effect = "if it restarts as the primary, the others copy what little it has"
        yield warning("appendonly is off", effect, durable)
    elif server.fsync not in ("always", None):
        effect = "a power cut can take back what it has confirmed"
        yield warning(f"appendfsync is {server.fsync}", effect, durable)
    if server.eviction_policy not in ("noeviction", None):
        effect = "as the primary it may drop messages and receipts"
        setting = f"maxmemory-policy is {server.eviction_policy}"
        yield warning(setting, effect, "maxmemory-policy noeviction")
    if server.fewest_replicas > bus.replicas_needed:
        effect = "as the primary it stops when one server is lost"
        setting = f"min-replicas-to-write is {server.fewest_replicas}"
        yield warning(setting, effect, f"min-replicas-to-write {bus.replicas_needed}")


CHECKS = {
    "replicas": (servers, "Every replica follows the primary."),
    "sentinels": (sentinels, "Every sentinel answers, and names the same primary."),
    "failover": (settings, "No setting lets a failover lose an event."),
}
