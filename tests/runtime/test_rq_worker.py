import threading

import redis
from rq import SimpleWorker

from dingbus.runtime import rq_worker
from dingbus.runtime.progress import Activity


def test_a_heartbeat_that_hangs_does_not_hold_up_the_job(bus, monkeypatch):
    has_begun, may_end, has_ended = (threading.Event() for _ in range(3))

    def hang(*_, **__):
        has_begun.set()
        may_end.wait(30)
        has_ended.set()
        raise redis.TimeoutError

    monkeypatch.setattr(SimpleWorker, "heartbeat", hang)
    worker = rq_worker.Worker(["any"], connection=bus._store.client)
    worker.activity = Activity("delivery")
    worker._under_way = (None, None)
    worker.keep_alive()
    assert has_begun.wait(30)
    assert not has_ended.is_set()
    may_end.set()
