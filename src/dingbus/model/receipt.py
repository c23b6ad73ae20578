"""What a producer gets back."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dingbus.model.result import Result
from dingbus.model.times import format_time


@dataclass(slots=True)
class Receipt:
    """The gate's answer: which message stands for an event, and whether this call made it."""

    outcome: Literal["created", "deduplicated", "done"]  # The last is for a reply to an event.
    recipient: str
    message_id: str
    source: str
    event_id: str
    accepted_at: datetime
    warnings: list[str]
    # Known only after waiting for the DING.
    state: str | None = None
    delivery: str | None = None
    result: Result | None = None

    def to_json(self) -> dict[str, Any]:
        waited = {"state": self.state, "delivery": self.delivery} if self.state else {}
        return {
            "outcome": self.outcome,
            "recipient": self.recipient,
            "message_id": self.message_id,
            "source": self.source,
            "event_id": self.event_id,
            "accepted_at": format_time(self.accepted_at),
            "warnings": self.warnings,
            **waited,
            **({"result": self.result.to_json()} if self.result else {}),
        }
