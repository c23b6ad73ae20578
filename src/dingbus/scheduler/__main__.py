"""The process that runs a host's sources, as `dingbus worker` starts it once there are any."""

from functools import partial

from dingbus import logs, settings
from dingbus.runtime import heartbeat, processes, rq_worker, signals
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.scheduler.runner import MOST_SOURCES, Runner
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases

signals.watch_for_stop()
logs.configure()
processes.allow_open_files(8 * MOST_SOURCES)  # Each has its pipes, and perhaps a connection.
store, host = Store.open(timeout=5), settings.host()
runner = Runner(store, host)
tick = PeriodicTask("tick", partial(runner.start_due, "recurring"))
following = PeriodicTask("following", partial(runner.start_due, "followed"))
with heartbeat.announce(store, "sources", host), runner.running(), repeating(following):
    rq_worker.work(
        store,
        leases.queue_name(host),
        leases.JOB_FUNCTION,
        lambda *_: tick.attempt(),
        activity="tick",
    )
