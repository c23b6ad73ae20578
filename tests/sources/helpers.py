"""Looking at sources from a test, and running one tick without starting a process."""

from datetime import UTC, datetime, timedelta

from dingbus.scheduler.holding import Holding
from dingbus.scheduler.tick import tick
from dingbus.store import sources, sources_leases

# Slots that fall on no day a test will run, so that none comes due while it does.
EPOCHAL = "3650d"
EPOCHAL_SLOTS = ["1979-12-30", "1989-12-27", "1999-12-25", "2009-12-22", "2019-12-20"]


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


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
    for lease in sources_leases.take(store, "here", "recurring", room=100):
        holding = Holding(store, lease)
        tick(holding)
        holding.advance(sources_leases.RELEASED)


def assert_every_second_has_one_event(bus, recipient):
    seconds = [datetime.fromisoformat(each.event_id).timestamp() for each in bus.ls(recipient)]
    assert seconds == [seconds[0] + index for index in range(len(seconds))]
