"""Huey. It acknowledges nothing: a task that a worker has taken dies with that worker."""

from huey import RedisHuey

from benchmarks.ledger import see
from benchmarks.systems import url

huey = RedisHuey("benchmark", url=url(), results=False, blocking=True)
handle = huey.task()(see)

WORKERS = [f"huey_consumer {__name__}.huey --workers 2 --worker-type process --quiet --no-periodic"]

enqueue = handle
enqueue_many = handle.map
