"""Huey. It acknowledges nothing: a task that a worker has taken dies with that worker."""

import os
from types import SimpleNamespace

from huey import RedisHuey

from benchmarks.ledger import see
from benchmarks.systems import url

_NAME_VARIABLE = "BENCHMARK_HUEY_QUEUE"

WORKERS = [f"huey_consumer {__name__}.huey --workers 2 --worker-type process --quiet --no-periodic"]


def own_queue(name):
    """What `Peer` needs of a module, for a queue with workers of its own."""
    queue = RedisHuey(name, url=url(), results=False, blocking=True)
    return SimpleNamespace(
        huey=queue,
        WORKERS=WORKERS,
        ENVIRONMENT={_NAME_VARIABLE: name},
        enqueue=(handle := queue.task()(see)),
        enqueue_many=handle.map,
    )


_default = own_queue(os.environ.get(_NAME_VARIABLE, "benchmark"))
huey, enqueue, enqueue_many = _default.huey, _default.enqueue, _default.enqueue_many
