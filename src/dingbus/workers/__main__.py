"""One delivery process, as `dingbus worker` starts it."""

from dingbus import logs, settings
from dingbus.store import delivery, presence
from dingbus.store.connection import Store
from dingbus.workers import doorbell, lifetime, rq_worker
from dingbus.workers.delivery import DeliveryLoop

lifetime.watch_for_stop()
logs.configure()
store, host = Store.open(timeout=5), settings.host()
loop = DeliveryLoop(store, host)
with presence.announce(store, "worker", host):
    rq_worker.work(
        store,
        delivery.queue_name(host),
        doorbell.JOB_FUNCTION,
        lambda worker: loop.run(worker.keep_alive),
    )
