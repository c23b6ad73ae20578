"""One delivery process, as `dingbus worker` starts it."""

import resource
from contextlib import closing

from dingbus import logs, settings
from dingbus.runtime import rq_worker, signals
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery
from dingbus.store.stats import heartbeats
from dingbus.workers import doorbell
from dingbus.workers.loop import MOST_RECIPIENTS, DeliveryLoop
from dingbus.workers.transports import call

# Each DING in hand holds a few descriptors, and the usual limit is 1,024 or less.
soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
if 0 <= soft < (wanted := 8 * MOST_RECIPIENTS):
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))

signals.watch_for_stop()
logs.configure()
store, host = Store.open(timeout=5), settings.host()
loop = DeliveryLoop(store, host)
with closing(call.processes), heartbeats.announce(store, "worker", host):
    rq_worker.work(
        store,
        delivery.queue_name(host),
        doorbell.JOB_FUNCTION,
        lambda worker: loop.run(worker.keep_alive),
    )
