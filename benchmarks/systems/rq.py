"""Plain RQ, with one job for each event."""

import redis
from rq import Queue

from benchmarks.ledger import see
from benchmarks.systems import url

_queue = Queue(connection=redis.Redis.from_url(url()))
_OPTIONS = {"result_ttl": 0, "timeout": -1, "description": "see"}

WORKERS = 2 * [f"rq worker --url {url()} --worker-class rq.worker.SimpleWorker --quiet"]


def enqueue(event_id, body):
    _queue.enqueue_call(see, (event_id, body), **_OPTIONS)


def enqueue_many(pairs):
    _queue.enqueue_many([Queue.prepare_data(see, pair, **_OPTIONS) for pair in pairs])
