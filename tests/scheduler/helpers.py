"""Looking at sources from a test, and running one tick without starting a process."""

from datetime import UTC, datetime, timedelta

from dingbus.scheduler.lease import HeldLease
from dingbus.scheduler.tick import tick
from dingbus.store.sources import leases, sources

# Slots ten years apart, so that none comes due while a test runs.
EPOCHAL = "3650d"
_PERIOD = timedelta(days=3650)
_EPOCH = datetime.fromtimestamp(0, UTC)
_NEWEST = _EPOCH + (datetime.now(UTC) - _EPOCH) // _PERIOD * _PERIOD
EPOCHAL_SLOTS = [str((_NEWEST - back * _PERIOD).date()) for back in (4, 3, 2, 1, 0)]


def owing(slots):
    """The `since` that makes an epochal source owe so many slots."""
    return (_NEWEST - slots * _PERIOD + timedelta(days=9)).isoformat()


def status(bus, name):
    [found] = sources.statuses(bus._store, name)
    return found


def history(bus, name):
    return sources.history(bus._store, name)


def outcomes(bus, name):
    return [(record.outcome, record.count) for record in history(bus, name)]


def bodies(bus, recipient):
    return [message.body for message in bus.wait(recipient, timeout=0)]


def tick_here(store):
    """What the worker does when its alarm rings."""
    for lease in leases.take(store, "here", "recurring", room=100):
        holding = HeldLease(store, lease)
        tick(holding)
        holding.advance(leases.RELEASED)


def assert_every_second_has_one_event(bus, recipient):
    seconds = [datetime.fromisoformat(each.event_id).timestamp() for each in bus.ls(recipient)]
    assert seconds == [seconds[0] + index for index in range(len(seconds))]
