"""Bare XADD: what Redis and its Python client allow, with no gate and no handler."""

from benchmarks.common import BODY, rate
from benchmarks.trial import BATCH

_FIELDS = {"body": BODY}


def single(client, seconds):
    return rate(lambda: client.xadd("floor", _FIELDS), seconds)


def pipelined(client, seconds):
    def add_batch():
        pipeline = client.pipeline(transaction=False)
        for _ in range(BATCH):
            pipeline.xadd("floor", _FIELDS)
        pipeline.execute()

    return BATCH * rate(add_batch, seconds)
