"""NATS JetStream: a stream on file, which deduplicates by itself. Run, this is a worker."""

import asyncio
import os
import shutil

import uvloop

from benchmarks.common import BODY
from benchmarks.ledger import see
from benchmarks.systems.base import System
from harness import free_port, until

# Debian puts it where only root's PATH looks.
SERVER = shutil.which("nats-server", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")

_URL_VARIABLE = "BENCHMARK_NATS_URL"
_NAME = "events"  # Of the stream, its subject and its consumer.
_ID = "Nats-Msg-Id"


class JetStream(System):
    """It has a server of its own, which ends with the user's other processes."""

    processes_to_await = 2

    def __init__(self, _redis):
        self._loop = uvloop.new_event_loop()

    def start(self, user):
        port = free_port()
        options = ("--jetstream", "--store_dir", user.folder, "--addr", "127.0.0.1", "--port", port)
        server = user.start(*options, program=SERVER)
        until(lambda: "Server is ready" in server.log.read_text())
        url = f"nats://127.0.0.1:{port}"
        self._loop.run_until_complete(self._declare(url))
        for _ in range(self.processes_to_await):
            user.start("-m", __name__, program="python", env={_URL_VARIABLE: url})

    def send(self, event_id):
        self.send_each([event_id])

    def send_each(self, event_ids):
        """In one coroutine, or it would pay for entering the loop each time."""
        self._loop.run_until_complete(self._publish_each(event_ids))

    def send_many(self, event_ids):
        self._loop.run_until_complete(self._publish_all(event_ids))

    def close(self):
        self._loop.run_until_complete(self._connection.close())
        self._loop.close()

    async def _declare(self, url):
        import nats

        self._connection = await nats.connect(url)
        self._stream = self._connection.jetstream()
        await self._stream.add_stream(name=_NAME, subjects=[_NAME], storage="file")
        await self._stream.add_consumer(
            _NAME, durable_name=_NAME, deliver_group=_NAME, deliver_subject="deliveries",
            ack_policy="explicit", max_ack_pending=20_000,
        )  # fmt: skip

    async def _publish_each(self, event_ids):
        for each in event_ids:
            assert not (await self._stream.publish(_NAME, BODY, headers={_ID: each})).duplicate

    async def _publish_all(self, event_ids):
        publish = self._stream.publish_async
        pending = [await publish(_NAME, BODY, headers={_ID: each}) for each in event_ids]
        await self._stream.publish_async_completed()
        assert not any(each.result().duplicate for each in pending)


async def _work():
    import nats

    async def handle(message):  # The client acknowledges when this returns.
        see(message.headers[_ID], message.data)

    connection = await nats.connect(os.environ[_URL_VARIABLE])
    await connection.jetstream().subscribe(_NAME, queue=_NAME, cb=handle)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_work())
