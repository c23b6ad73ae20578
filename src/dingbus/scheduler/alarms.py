"""The scheduler role: one rq-scheduler alarm for each host, set to its next slot.

An alarm only makes the host look at what is due. So one that is lost is set again on the next
pass, one that rings twice does no harm, and several schedulers need no lock between them.
"""

import math
import time

from rq_scheduler import Scheduler

from dingbus.model.times import from_millis
from dingbus.runtime.rq_worker import OwnJob, explained
from dingbus.store import keys
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases
from dingbus.store.sources.leases import Host

SECONDS_BETWEEN_PASSES = 0.25


class _Alarms(Scheduler):  # type: ignore[misc]
    # Apart from the jobs of any other rq-scheduler on this Redis.
    scheduled_jobs_key = keys.ALARMS
    job_class = OwnJob


class AlarmClock:
    def __init__(self, store: Store, *, only_host: str | None = None) -> None:
        self._store = store
        self._only_host = only_host
        self._alarms = _Alarms(connection=store.client)

    def make_pass(self) -> None:
        """Set the alarms that are missing or too late, and ring those that are due."""
        now, hosts = leases.hosts(self._store)
        # Without a worker one tick stays in the host's queue, and no more pile up behind it.
        times = [
            self._set(host, now)
            for host in hosts
            if self._only_host in (None, host.name) and not host.has_tick_waiting
        ]
        wait = (min(times, default=math.inf) - now) / 1000
        if wait < SECONDS_BETWEEN_PASSES:
            if wait > 0:
                time.sleep(wait)
            self._ring(self._store.now())

    def _set(self, host: Host, now: int) -> float:
        """Returns when the host's alarm will ring."""
        if host.due_at is None:
            return math.inf
        # rq-scheduler counts whole seconds.
        second = now // 1000 if host.due_at <= now else math.ceil(host.due_at / 1000)
        if host.alarm_at is not None and host.alarm_at <= second * 1000:
            return host.alarm_at
        with explained(self._store):
            self._alarms.enqueue_at(
                from_millis(second * 1000),
                leases.JOB_FUNCTION,
                job_id=leases.alarm_id(host.name),
                queue_name=leases.queue_name(host.name),
                job_description="run the sources that are due",
                job_result_ttl=-1,  # The id is used again, so the job must not expire.
                timeout=-1,
            )
        return second * 1000

    def _ring(self, now: int) -> None:
        # Not `enqueue_jobs`, which goes by this host's clock.
        with explained(self._store):
            for job in list(self._alarms.get_jobs(until=now // 1000)):
                self._alarms.enqueue_job(job)
