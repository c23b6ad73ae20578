"""How the whole bus is doing."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dingbus.model.times import format_time

Outcome = Literal["ok", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    """Only a fault makes `doctor` fail. `fix` is a sentence, and `command` can be pasted."""

    check: str
    outcome: Outcome
    message: str
    fix: str = ""
    command: str = ""
    recipient: str | None = None
    source: str | None = None
    host: str | None = None
    message_id: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}


@dataclass(frozen=True)
class Status:
    """The bus at one moment. The dictionaries have the keys of `status --json`."""

    at: datetime
    hosts: list[dict[str, Any]]
    recipients: list[dict[str, Any]]
    sources: list[dict[str, Any]]
    findings: list[Finding]
    expectations: list[dict[str, Any]] = field(default_factory=list)
    replication: dict[str, Any] | None = None  # Only behind Sentinel.
    memory: dict[str, int | None] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "at": format_time(self.at),
            "hosts": self.hosts,
            "recipients": self.recipients,
            "sources": self.sources,
            "expectations": self.expectations,
            "memory": self.memory,
            "troubles": [finding.to_json() for finding in self.findings],
            **({"replication": self.replication} if self.replication else {}),
        }
