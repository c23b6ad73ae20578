"""Trying a wake policy on the messages that an inbox has had."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dingbus.errors import InvalidInput
from dingbus.model import wake_forecast
from dingbus.model.times import (
    Duration,
    millis_of,
    parse_moment,
)
from dingbus.model.validation import checked
from dingbus.model.wake_forecast import Forecast
from dingbus.model.wake_policy import OPTIONS, WakePolicy
from dingbus.store.backend.steps import Steps, clock, operation
from dingbus.store.delivery import arrivals
from dingbus.store.recipients import recipients


@operation
def forecast(name: str, since: Duration | datetime, options: Mapping[str, Any]) -> Steps[Forecast]:
    """`options` apply as they would in `recipient add`."""
    if unknown := sorted(options.keys() - set(OPTIONS)):
        raise InvalidInput("invalid_input", f"{unknown[0]}: is not one of {', '.join(OPTIONS)}.")
    recipient = (yield from recipients.get.steps(name)).changed(options)
    policy = WakePolicy.of({**recipient.to_json(), "coalesced": True})
    start = millis_of(checked("since", parse_moment, since), (yield from clock()))
    return wake_forecast.forecast(policy, (yield from arrivals.since.steps(recipient.key, start)))
