"""Celery with celery-batches: one message for each event, handled a hundred at a time."""

from celery_batches import Batches

from benchmarks.ledger import see
from benchmarks.systems.celery import ENVIRONMENT, app, publish, workers

__all__ = ["ENVIRONMENT", "WORKERS", "app", "enqueue", "enqueue_many"]

WORKERS = workers(__name__)


@app.task(base=Batches, flush_every=100, flush_interval=0.01)
def handle(requests):
    for request in requests:
        see(*request.args)


def enqueue(event_id, body):
    publish(handle, event_id, body)


def enqueue_many(pairs):
    for event_id, body in pairs:
        publish(handle, event_id, body)
