"""The shape of a system under test, and the SET NX that stands in front of each peer."""

from importlib import import_module

from benchmarks.common import BODY

# Not every peer's serializer takes bytes.
_TEXT = BODY.decode()


class System:
    """It has `start(user)`, `send(event_id)` and `send_many(event_ids)`."""

    # A system that does not say when it is ready is so once this many processes have handled work.
    processes_to_await = 0

    def send_each(self, event_ids):
        for event_id in event_ids:
            self.send(event_id)

    def close(self):
        """Before its processes are ended."""


class Peer(System):
    """Its module has `WORKERS`, `enqueue(event_id, body)` and `enqueue_many(pairs)`.

    `WORKERS` are command lines, which run with the module's `ENVIRONMENT` if it has one.
    """

    processes_to_await = 2

    def __init__(self, module, server, seen="seen"):
        is_name = isinstance(module, str)
        self._queue = import_module(f"benchmarks.systems.{module}") if is_name else module
        self._client, self._seen = server.client, seen

    def start(self, user):
        for program, *arguments in map(str.split, self._queue.WORKERS):
            user.start(*arguments, program=program, env=getattr(self._queue, "ENVIRONMENT", {}))

    def send(self, event_id):
        if self._client.set(f"{self._seen}:{event_id}", 1, nx=True):
            self._queue.enqueue(event_id, _TEXT)

    def send_many(self, event_ids):
        pipeline = self._client.pipeline(transaction=False)
        for event_id in event_ids:
            pipeline.set(f"{self._seen}:{event_id}", 1, nx=True)
        answers = zip(event_ids, pipeline.execute(), strict=True)
        self._queue.enqueue_many([(event_id, _TEXT) for event_id, is_new in answers if is_new])
