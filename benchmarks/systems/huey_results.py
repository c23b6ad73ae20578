"""Huey with its result store. With `notify_result` the producer blocks, and does not poll."""

from huey import RedisHuey

from benchmarks.systems import url
from benchmarks.systems.echo import echo

huey = RedisHuey("benchmark", url=url(), blocking=True, notify_result=True)
answer = huey.task()(echo)

WORKERS = [f"huey_consumer {__name__}.huey --workers 2 --worker-type process --quiet --no-periodic"]


def ask(event_id, body, seconds):
    # Keeping the result, as the others do, spares it a write.
    return answer(event_id, body).get(blocking=True, timeout=seconds, preserve=True)
