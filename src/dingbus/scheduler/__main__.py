"""The process that runs a host's sources, as `dingbus worker` starts it once there are any."""

import resource
from contextlib import suppress
from functools import partial

from dingbus import logs, settings
from dingbus.runtime import rq_worker, signals
from dingbus.runtime.supervisor import PeriodicTask, doing
from dingbus.scheduler.runner import MOST_SOURCES, Runner
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases
from dingbus.store.stats import heartbeats


def _allow_enough_open_files() -> None:
    # Each source in hand has its pipes and perhaps a connection.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8 * MOST_SOURCES if hard < 0 else min(8 * MOST_SOURCES, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


signals.watch_for_stop()
logs.configure()
_allow_enough_open_files()
store, host = Store.open(timeout=5), settings.host()
runner = Runner(store, host)
tick = PeriodicTask("tick", partial(runner.start_due, "recurring"))
following = PeriodicTask("following", partial(runner.start_due, "followed"))
with heartbeats.announce(store, "sources", host), runner.running(), doing([following]):
    rq_worker.work(
        store,
        leases.queue_name(host),
        leases.JOB_FUNCTION,
        lambda *_: tick.attempt(),
        activity="tick",
    )
