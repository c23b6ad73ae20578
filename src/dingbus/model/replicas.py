"""The servers and sentinels of a replicated bus, at one moment."""

from typing import Any, Literal, NamedTuple


class Server(NamedTuple):
    """A setting is None if it could not be read."""

    address: str
    # A detached one answers, and does not follow the primary.
    state: Literal["primary", "replica", "copying", "detached", "down"]
    lag_bytes: int | None
    lag_seconds: int | None  # Since the primary last heard from it.
    fsync: str | None  # "off" without an append-only file.
    eviction_policy: str | None
    priority: int | None
    fewest_replicas: int

    @property
    def is_in_step(self) -> bool:
        """A replica reports once a second."""
        return self.state == "primary" or (self.state == "replica" and (self.lag_seconds or 0) < 3)

    @property
    def lag_in_words(self) -> str:
        if self.lag_bytes is None:
            return ""
        return f"{self.lag_bytes:,} bytes" + ("" if self.is_in_step else f", {self.lag_seconds}s")


class Sentinel(NamedTuple):
    address: str
    primary: str | None  # The one that it names, if it answers.


class ReplicatedBus(NamedTuple):
    service: str
    servers: list[Server]  # The primary is first.
    sentinels: list[Sentinel]  # Those in the URL.
    sentinels_known: int  # To each other.
    quorum: int  # How many sentinels a failover needs.
    replicas_needed: int  # For a write to count.
    down_after: float

    @property
    def sentinels_up(self) -> int:
        return sum(each.primary is not None for each in self.sentinels)

    @property
    def replicas_in_step(self) -> int:
        return sum(each.is_in_step for each in self.servers[1:])

    @property
    def takes_writes(self) -> bool:
        return self.replicas_in_step >= max(self.replicas_needed, self.servers[0].fewest_replicas)

    @property
    def sentinels_in_words(self) -> str:
        return (
            f"{self.sentinels_up} of {len(self.sentinels)} sentinels answer, "
            f"and a failover needs {self.quorum}."
        )

    def to_json(self) -> dict[str, Any]:
        shown = ("address", "state", "lag_bytes", "lag_seconds")
        return {
            "service": self.service,
            "servers": [{key: getattr(each, key) for key in shown} for each in self.servers],
            "sentinels": [each._asdict() for each in self.sentinels],
            "quorum": self.quorum,
        }
