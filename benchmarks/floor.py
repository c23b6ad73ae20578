"""Bare XADD: what Redis and its Python client allow, with no gate and no handler."""

from benchmarks.common import BODY, rate
from benchmarks.trial import BATCH

_FIELDS = {"body": BODY}


def add(client):
    client.xadd("floor", _FIELDS)


def add_batch(client):
    pipeline = client.pipeline(transaction=False)
    for _ in range(BATCH):
        pipeline.xadd("floor", _FIELDS)
    pipeline.execute()


def single(client, seconds):
    return rate(lambda: add(client), seconds)


def pipelined(client, seconds):
    return BATCH * rate(lambda: add_batch(client), seconds)
