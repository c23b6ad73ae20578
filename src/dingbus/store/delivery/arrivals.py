"""A recipient's past messages, as its wake policy would have met them."""

import math

from dingbus.model.times import to_millis
from dingbus.model.wake_forecast import Arrival
from dingbus.store import records
from dingbus.store.backend.steps import Steps, operation, script
from dingbus.store.records import Record

# Not reading: that followed the DINGs which were really made.
_ENDINGS = ("withdrawn", "superseded", "forwarded", "unavailable")


@operation
def since(key: str, start: int) -> Steps[list[Arrival]]:
    """Those that asked for a DING from `start` on."""
    found: list[Arrival] = []
    cursor = b""
    while True:
        cursor, page = yield from script("delivery/arrivals", key, cursor, start)
        arrivals = map(_arrival, map(records.parse, page))
        found += (each for each in arrivals if each and each.at >= start)
        if not cursor:
            return found


def _arrival(record: Record) -> Arrival | None:
    message = record.message
    if not record.asks_for_ding or record.marks.get("withheld"):
        return None
    times = {fact.what: fact.at for fact in record.history}
    at = max(filter(None, (message.created_at, message.appears_at, times.get("approved"))))
    endings = filter(None, (message.expires_at, *map(times.get, _ENDINGS)))
    gone_at = min(map(to_millis, endings), default=math.inf)
    if gone_at < to_millis(at):  # It never appeared.
        return None
    return Arrival(to_millis(at), message.priority == "high", gone_at)
