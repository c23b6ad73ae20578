"""An RQ worker that runs one function only, and outlasts any outage of Redis."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, ClassVar

from redis import RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from dingbus import logs
from dingbus.errors import DingbusError, TryAgain
from dingbus.runtime import signals
from dingbus.runtime.progress import Activity
from dingbus.store.backend import failures
from dingbus.store.backend.redis_py import failure_of
from dingbus.store.backend.store import Store

_SECONDS_BETWEEN_HEARTBEATS = 15


class OwnJob(Job):
    """A job is JSON, and names no code to run except the function that its worker allows."""

    allowed: ClassVar[dict[str, Callable[..., None]]] = {}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{**options, "serializer": JSONSerializer})

    def restore(self, raw_data: dict[bytes, bytes]) -> Any:
        # Callbacks and webhooks would also run code, and RQ imports them even for a failed job.
        plain = {key: value for key, value in raw_data.items() if not _names_code(key)}
        return super().restore(plain)

    @property
    def func(self) -> Callable[..., None]:
        if self.instance or self.func_name not in self.allowed:
            logs.warning("refused a foreign job", job=self.id, function=self.func_name)
            raise PermissionError(f"{self.func_name} is not this worker's job")
        return self.allowed[self.func_name]


def _names_code(field: bytes) -> bool:
    return b"callback" in field or field == b"webhooks"


@contextmanager
def explained(store: Store) -> Iterator[None]:
    """Around a call to RQ, which uses redis-py by itself."""
    try:
        yield
    except RedisError as error:
        store.client.connection_pool.disconnect(inuse_connections=False)
        raise failures.explain(failure_of(error), store.address) from None


def queue(store: Store, name: str) -> Queue:
    return Queue(name, connection=store.client, job_class=OwnJob, serializer=JSONSerializer)


class Worker(SimpleWorker):
    # RQ's own back-off grows to a minute, and its own time-outs to seven.
    max_connection_wait_time = 1.0
    dequeue_timeout = 3
    connection_timeout = 6

    _is_waiting = False
    _last_beat = 0.0
    _beats_while_waiting = 0

    activity: Activity
    failure: RedisError | None = None  # What ended `work`, which RQ only logs.

    def dequeue_job_and_maintain_ttl(self, *arguments: Any, **options: Any) -> Any:
        self._is_waiting, self._beats_while_waiting = True, 0
        try:
            if signals.is_stopping():
                raise StopRequested
            return super().dequeue_job_and_maintain_ttl(*arguments, **options)
        except RedisError as error:
            self.failure = error
            raise
        finally:
            self._is_waiting = False

    def heartbeat(self, *arguments: Any, **options: Any) -> None:
        """RQ calls this before each wait for a job and after the last, so a second is a success."""
        super().heartbeat(*arguments, **options)
        self.activity.moved()
        self._beats_while_waiting += self._is_waiting
        if self._beats_while_waiting > 1:
            self.activity.over()

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Unlike RQ's, a second signal does not abandon the job in hand."""
        signals.stop()
        if self._is_waiting:
            self._is_waiting = False
            raise StopRequested

    def subscribe(self) -> None:
        """Take no RQ commands: ending that listener is a race that can hold a stop for 60 s."""

    def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
        self._under_way, self._last_beat = (job, execution), time.monotonic()
        return super().perform_job(job, queue, execution)

    def keep_alive(self) -> None:
        """For a long job to call at each step, or it counts as hung, and to RQ as abandoned."""
        self.activity.moved()
        if time.monotonic() > self._last_beat + _SECONDS_BETWEEN_HEARTBEATS:
            self._last_beat = time.monotonic()
            # After a break in the network, RQ's idle connection hangs for longer than a lease.
            threading.Thread(target=self._beat_for, args=self._under_way, daemon=True).start()

    def _beat_for(self, job: Job, execution: Execution) -> None:
        # Not `maintain_heartbeats`, which can leave a stub of a job that was deleted.
        with suppress(RedisError), self.connection.pipeline() as pipeline:
            super().heartbeat(pipeline=pipeline)
            execution.heartbeat(job.started_job_registry, self.get_heartbeat_ttl(job), pipeline)
            pipeline.execute()


def work(
    store: Store,
    queue_name: str,
    function_name: str,
    job: Callable[..., None],
    *,
    activity: str = "delivery",
) -> None:
    """Serve one queue until told to stop. `job` gets the worker, then the job's arguments."""
    listening, running = Activity(activity), Activity(activity)

    def run(worker: Worker, *arguments: Any) -> None:
        try:
            job(worker, *arguments)
        except Exception as error:  # RQ would file it away without a word.
            running.seen(error)
            raise
        running.over()

    while not signals.is_stopping():
        try:
            store.now()  # Also restarts a private server.
            worker = _new_worker(store, queue_name, function_name, run)
            worker.activity = listening
            with listening.under_way():
                worker.work(logging_level="CRITICAL")
            if not signals.is_stopping():
                raise worker.failure or TryAgain("worker_quit", "RQ's worker gave up its queue.")
        except RedisError as error:
            listening.seen(failures.explain(failure_of(error), store.address))
        except DingbusError as error:
            listening.seen(error)
        except StopRequested:
            return
        signals.pause(0.5)


def _new_worker(
    store: Store, queue_name: str, function_name: str, job: Callable[..., None]
) -> Worker:
    # One queue each: a worker that listens on several can lose a job. A fixed name would be
    # refused for minutes after a kill.
    worker = Worker(
        [queue_name],
        name=f"dingbus-{os.getpid()}-{os.urandom(4).hex()}",
        connection=store.new_client(Worker.connection_timeout),
        job_class=OwnJob,
        serializer=JSONSerializer,
        worker_ttl=60,
    )
    OwnJob.allowed = {function_name: lambda *arguments: job(worker, *arguments)}
    return worker
