"""What can become of an envelope where there is a spool. Every `emit` imports this."""

from typing import Any

from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt


class Spooled:
    """Stands in for the receipt of an envelope that is on this host's disk."""

    def __init__(self, envelope: ValidEnvelope, reason: str) -> None:
        self.recipient, self.source = envelope["recipient"], envelope["source"]
        self.event_id, self.reason = envelope["event_id"], reason

    def to_json(self) -> dict[str, Any]:
        return {
            "outcome": "spooled",
            "recipient": self.recipient,
            "message_id": None,
            "source": self.source,
            "event_id": self.event_id,
            "accepted_at": None,
            "warnings": [self.reason],
        }


Outcome = Receipt | Spooled | DingbusError
