import itertools
import threading
from contextlib import contextmanager, suppress

from dingbus import Bus, TryAgain
from dingbus.store.backend.store import Store
from tests.harness import until


def emit(bus, event_id, **options):
    return bus.emit("ann", "text", source="test", event_id=str(event_id), **options)


def hasty(url):
    """A bus that gives up after one try."""
    bus = Bus(url)
    bus._store = Store(url, timeout=1.5)
    return bus


def stored(bus):
    return {each.event_id: each.id for each in bus.ls("ann", all=True) if each.source == "test"}


@contextmanager
def emitting(bus):
    """Yields the message id in each receipt, by event, and a function that waits for more."""
    receipts, stop = {}, threading.Event()

    def produce():
        for number in itertools.takewhile(lambda _: not stop.wait(0.02), itertools.count()):
            while str(number) not in receipts and not stop.is_set():
                with suppress(TryAgain):
                    receipts[str(number)] = emit(bus, number).message_id

    def flows():
        before = len(receipts)
        until(lambda: len(receipts) > before + 10)

    (producer := threading.Thread(target=produce)).start()
    try:
        flows()
        yield receipts, flows
    finally:
        stop.set()
        producer.join()
