"""Redis's processor time for each event, which is what bounds a bus."""

from collections import defaultdict
from contextlib import contextmanager
from itertools import count

from benchmarks import floor
from benchmarks.common import Sample, parser, print_table, scratch_server
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import CALL, Dingbus
from benchmarks.trial import BATCH
from dingbus import settings
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.workers.attempt import LARGEST_BATCH

ROWS = ("The gate", "Delivery", "Delivery, with `--auto-archive`", "Bare XADD")
COLUMNS = ("Alone", "In batches")


class Meter:
    def __init__(self, client):
        self.samples = defaultdict(lambda: Sample([]))
        self._client = client

    @contextmanager
    def __call__(self, row, column, events):
        before = self._seconds()
        yield
        self.samples[row, column].values.append((self._seconds() - before) * 1e6 / events)

    def _seconds(self):
        used = self._client.info("cpu")
        return used["used_cpu_user_main_thread"] + used["used_cpu_sys_main_thread"]


def deliver_all(store, batch):
    """The cycles of a worker whose handler takes no time. Returns how many it delivered."""
    delivered, reports = 0, []
    while leases := delivery.cycle(store, settings.host(), room=1, reports=reports).leases:
        reports = [
            delivery.Report(lease, [each.id for each in lease.messages], next_batch=batch)
            for lease in leases
        ]
        delivered += sum(len(report.delivered) for report in reports)
    return delivered


def main():
    lone, batches, rounds = (10, 1, 1) if parser(__doc__).parse_args().quick else (500, 10, 7)
    gate, plain, archiving, bare = ROWS
    alone, batched = COLUMNS
    numbers = count()
    with scratch_server() as server:
        meter, store = Meter(server.client), Store(server.url)
        for row in (plain, archiving) * rounds:
            dingbus = Dingbus(server, call=CALL, auto_archive=row == archiving)
            with meter(gate, alone, lone):
                for _ in range(lone):
                    dingbus.send(event_id(next(numbers)))
            with meter(row, alone, lone):
                assert deliver_all(store, 1) == lone
            with meter(gate, batched, batches * BATCH):
                list(dingbus.store([next(numbers) for _ in range(batches * BATCH)]))
            with meter(row, batched, batches * BATCH):
                assert deliver_all(store, LARGEST_BATCH) == batches * BATCH
            with meter(bare, alone, lone):
                for _ in range(lone):
                    floor.add(server.client)
            with meter(bare, batched, batches * BATCH):
                for _ in range(batches):
                    floor.add_batch(server.client)
    rows = [[row, *(str(meter.samples[row, column]) for column in COLUMNS)] for row in ROWS]
    header = ["Work", *(f"{column}, µs" for column in COLUMNS)]
    print_table("Redis's processor time for an event, `appendfsync always`", header, rows)


if __name__ == "__main__":
    main()
