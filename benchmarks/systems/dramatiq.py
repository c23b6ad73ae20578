"""Dramatiq, which has no call that enqueues several messages at once."""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.ledger import see
from benchmarks.systems import url

dramatiq.set_broker(RedisBroker(url=url(), middleware=[]))
handle = dramatiq.actor(see)

WORKERS = [f"dramatiq {__name__} --processes 2 --threads 4"]
# Its workers poll: by default as seldom as once a second, and for two messages a thread.
ENVIRONMENT = {"dramatiq_worker_timeout": "10", "dramatiq_queue_prefetch": "500"}

enqueue = handle.send


def enqueue_many(pairs):
    for event_id, body in pairs:
        handle.send(event_id, body)
