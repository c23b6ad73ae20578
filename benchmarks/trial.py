"""Timing one system, from its producer's first call to its handler's sight of the last event."""

import random
import time

from benchmarks.ledger import Ledger, event_id

BATCH = 1_000

# At random, so that no event arrives in step with a worker that polls.
_IDLE_SECONDS = (0.004, 0.008)
_SECONDS_FOR_LAST_ACKNOWLEDGEMENTS = 0.1
_SECONDS_TO_WARM_UP = 120


class Trial:
    """Starts the system's workers in the user's folder, and warms them up."""

    def __init__(self, system, user):
        self.system = system
        self.ledger = Ledger(user.folder)
        system.start(user)
        deadline = time.monotonic() + _SECONDS_TO_WARM_UP
        self._warm_up()
        while len(self.ledger.handler_pids()) < system.processes_to_await:
            assert time.monotonic() < deadline, "a worker process never ran the handler"
            self._warm_up()

    def one_at_a_time(self, count):
        """Events per second, with one call for each."""
        numbers, start = self.ledger.take(count), time.monotonic()
        self.system.send_each(map(event_id, numbers))
        return self._rate(numbers, start)

    def in_batches(self, count, batch=BATCH):
        """Events per second, with one call for each `batch`."""
        numbers, start = self.ledger.take(count), time.monotonic()
        for offset in range(0, count, batch):
            self.system.send_many([event_id(each) for each in numbers[offset : offset + batch]])
        return self._rate(numbers, start)

    def latencies(self, seconds):
        """Milliseconds to the handler, for each of the lone events that fit in `seconds`."""
        found, end = [], time.monotonic() + seconds
        while time.monotonic() < end or len(found) < 2:
            found.append(self.latency())
        return found

    def latency(self):
        """Milliseconds to the handler for one event, which the next does not follow at once."""
        numbers = self.ledger.take(1)
        identity, start = event_id(numbers.start), time.monotonic()
        self.system.send(identity)
        _pause()
        was_seen = self.ledger.has_seen(numbers.start)
        taken = (self.ledger.wait(numbers) - start) * 1000
        if not was_seen:
            _pause()
        return taken

    def _warm_up(self):
        self.in_batches(20)
        self.latencies(0.1)

    def _rate(self, numbers, start):
        rate = len(numbers) / (self.ledger.wait(numbers) - start)
        time.sleep(_SECONDS_FOR_LAST_ACKNOWLEDGEMENTS)
        return rate


def count_for(seconds, measure):
    """How many events take about `seconds`, where `measure(count)` gives a rate."""
    count = 50
    while count < (rate := measure(count)) * seconds / 5:
        count = max(2 * count, round(rate * seconds / 4))
    return max(50, round(rate * seconds))


def _pause():
    time.sleep(random.uniform(*_IDLE_SECONDS))
