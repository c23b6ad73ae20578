"""Celery, with one task for each event."""

import os

from celery import Celery

from benchmarks.ledger import see
from benchmarks.systems import url

# These would win over the settings below, and might name a real broker.
for variable in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[variable]

app = Celery(broker=url().replace("unix://", "redis+socket://"))
app.conf.update(
    accept_content=["pickle"],
    task_serializer="pickle",
    task_ignore_result=True,
    task_acks_late=True,
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=0,
)
handle = app.task(see, name="see", typing=False)
_producer = app.producer_pool.acquire()

# Celery asks for this before it takes pickles as root, as in a container.
ENVIRONMENT = {"C_FORCE_ROOT": "1"}


def workers(module):
    """Two solo workers, which spares each task the trip from a pool's parent to its child."""
    return [
        f"celery --quiet --app {module} worker --pool solo --hostname {name} --loglevel ERROR "
        "--without-gossip --without-mingle --without-heartbeat"
        for name in ("one", "two")
    ]


def publish(task, *arguments):
    return task.apply_async(arguments, producer=_producer, argsrepr="", kwargsrepr="")


WORKERS = workers(__name__)


def enqueue(event_id, body):
    publish(handle, event_id, body)


def enqueue_many(pairs):
    for event_id, body in pairs:
        publish(handle, event_id, body)
