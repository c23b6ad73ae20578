"""Turns each outside event into exactly one durable inbox item, and wakes the inbox's owner."""

from importlib import import_module
from typing import TYPE_CHECKING

from dingbus.errors import Conflict, DingbusError, InvalidInput, NoResult, NotNow, Refused, TryAgain

__all__ = [
    "AsyncBus",
    "Bus",
    "Conflict",
    "DingbusError",
    "Envelope",
    "Expectation",
    "Fact",
    "Finding",
    "Forecast",
    "InvalidInput",
    "Message",
    "NoResult",
    "NotNow",
    "Receipt",
    "Refused",
    "Replayed",
    "Result",
    "Spooled",
    "Status",
    "Subscription",
    "Trace",
    "TryAgain",
]

# Every command runs this file, so these are imported when they are first asked for.
_HOMES = {
    "AsyncBus": "async_bus",
    "Bus": "bus",
    "Envelope": "model.envelope",
    "Expectation": "model.expectation",
    "Fact": "model.message",
    "Finding": "model.status",
    "Forecast": "model.wake_forecast",
    "Message": "model.message",
    "Receipt": "model.receipt",
    "Result": "model.result",
    "Replayed": "model.replay",
    "Spooled": "spool.outcome",
    "Status": "model.status",
    "Subscription": "model.subscription",
    "Trace": "model.message",
}

if TYPE_CHECKING:
    from dingbus.async_bus import AsyncBus
    from dingbus.bus import Bus
    from dingbus.model.envelope import Envelope
    from dingbus.model.expectation import Expectation
    from dingbus.model.message import Fact, Message, Trace
    from dingbus.model.receipt import Receipt
    from dingbus.model.replay import Replayed
    from dingbus.model.result import Result
    from dingbus.model.status import Finding, Status
    from dingbus.model.subscription import Subscription
    from dingbus.model.wake_forecast import Forecast
    from dingbus.spool.outcome import Spooled
else:  # A type checker that saw this would take any misspelled name for an export.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
