"""Turns each outside event into exactly one durable inbox item, and wakes the inbox's owner."""

from dingbus.bus import Bus
from dingbus.errors import Conflict, DingbusError, InvalidInput, NotNow, Refused, TryAgain
from dingbus.model.envelope import Envelope
from dingbus.model.message import Message, Receipt

__all__ = [
    "Bus",
    "Conflict",
    "DingbusError",
    "Envelope",
    "InvalidInput",
    "Message",
    "NotNow",
    "Receipt",
    "Refused",
    "TryAgain",
]
