"""The standing RQ job of a host, whose id the gate pushes onto the host's queue."""

from dingbus.runtime.rq_worker import OwnJob, explained, queue
from dingbus.store.backend.steps import command
from dingbus.store.backend.store import Store
from dingbus.store.delivery import delivery

JOB_FUNCTION = "dingbus.workers.deliver"


def ring_if_due(store: Store, host: str) -> None:
    """The sweep behind the gate's ring: it makes the job again if it is missing, and rings."""
    job_id = delivery.standing_job_id(host)
    if not store.run(command("EXISTS", OwnJob.key_for(job_id))):
        with explained(store):
            queue(store, delivery.queue_name(host)).create_job(
                JOB_FUNCTION, job_id=job_id, timeout=-1, result_ttl=-1, description="deliver DINGs"
            ).save()
    delivery.ring_if_due(store, host)
