"""Celery as tuned in `celery.py`, with Redis as its result store. Results come by pub/sub."""

from benchmarks.systems import celery, url
from benchmarks.systems.echo import echo

app = celery.app
app.conf.update(
    result_backend=url().replace("unix://", "redis+socket://"),
    result_serializer="pickle",
    result_expires=None,
    task_ignore_result=False,
)
answer = app.task(echo, name="echo", typing=False, ignore_result=False)

ENVIRONMENT = celery.ENVIRONMENT
WORKERS = celery.workers(__name__)


def ask(event_id, body, seconds):
    return celery.publish(answer, event_id, body).get(timeout=seconds)
