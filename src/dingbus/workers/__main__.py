"""One delivery process, as `dingbus worker` starts it."""

from contextlib import closing

from dingbus import logs, settings
from dingbus.runtime import heartbeat, processes, rq_worker, signals
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.workers import doorbell
from dingbus.workers.loop import MOST_IN_HAND, DeliveryLoop
from dingbus.workers.transports import call

signals.watch_for_stop()
logs.configure()
processes.allow_open_files(8 * MOST_IN_HAND)  # Each DING in hand holds a few.
store, host = Store.open(timeout=5), settings.host()
loop = DeliveryLoop(store, host)
# If the heartbeat borrowed the loop's connection, the loop would have to open another, and a slow
# name server can hold that up for longer than a lease.
with closing(call.processes), heartbeat.announce(Store.open(timeout=5), "worker", host):
    rq_worker.work(
        store,
        delivery.queue_name(host),
        doorbell.JOB_FUNCTION,
        lambda worker: loop.run(worker.keep_alive),
    )
