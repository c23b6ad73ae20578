"""What can become of an envelope where there is a spool. Every `emit` imports this."""

from typing import Any, Literal

from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt


class Spooled:
    """Stands in for the receipt of an envelope that is on this host's disk."""

    def __init__(self, envelope: ValidEnvelope, reason: str) -> None:
        self.outcome: Literal["spooled"] = "spooled"
        self.recipient = envelope["recipient"]
        self.message_id: None = None
        self.source, self.event_id = envelope["source"], envelope["event_id"]
        self.accepted_at: None = None
        self.warnings = [reason]

    def __repr__(self) -> str:
        return f"Spooled({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


Outcome = Receipt | Spooled | DingbusError
