"""Reads requests' bodies, within a limit on each and a limit on all that are held at once."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from dingbus.errors import TryAgain
from dingbus.ingress import encodings
from dingbus.ingress.providers.request import Request
from dingbus.model import limits
from dingbus.model.envelope import body_too_large

_BYTES_IN_ALL_REQUESTS = 8 * limits.BODY_BYTES


class Bodies:
    def __init__(self) -> None:
        self._held = 0
        self._unpackers = asyncio.Semaphore(2)

    async def read(self, receive: Receive, headers: dict[str, str]) -> bytes:
        """The body counts as held until it is given to `release`."""
        if int(headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise body_too_large()
        # One buffer may be copied as it grows, and a list of tiny chunks is mostly overhead.
        blocks, size = [bytearray()], 0
        try:
            while True:
                message = await receive()
                if message["type"] != "http.request":
                    raise ClientDisconnect
                if len(blocks[-1]) > 65_536:
                    blocks.append(bytearray())
                blocks[-1] += message["body"]
                size += len(message["body"])
                self._held += len(message["body"])
                if size > limits.BODY_BYTES:
                    raise body_too_large()
                if not message["more_body"]:
                    return b"".join(blocks)
                if self._held > _BYTES_IN_ALL_REQUESTS:
                    raise _busy()
        except BaseException:
            self._held -= size
            raise

    async def unpack(self, request: Request) -> None:
        """Replace a held body by what its Content-Encoding hides, which is then held instead."""
        if layers := encodings.layers(request.headers):
            async with self._unpackers:
                if self._held > _BYTES_IN_ALL_REQUESTS:
                    raise _busy()
                body = await asyncio.to_thread(encodings.unpack, request.body, layers)
                self._held += len(body) - len(request.body)
                request.body = body

    def release(self, body: bytes) -> None:
        self._held -= len(body)


def _busy() -> TryAgain:
    return TryAgain("server_busy", "Too many large requests are under way.")
