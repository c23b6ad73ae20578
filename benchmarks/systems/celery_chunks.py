"""Celery's `chunks`: one message for 500 events, which are acknowledged, or fail, together."""

from benchmarks.systems.celery import ENVIRONMENT, WORKERS, enqueue, handle

__all__ = ["ENVIRONMENT", "WORKERS", "enqueue", "enqueue_many"]


def enqueue_many(pairs):
    handle.chunks(pairs, 500).apply_async()
