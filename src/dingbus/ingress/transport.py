"""The limits on what a client can make the server hold or wait for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dingbus import limits
from dingbus.envelope import body_too_large
from dingbus.errors import InvalidInput, TryAgain

_SECONDS_OF_SILENCE = 5
_SLOWEST_BYTES_A_SECOND = 64 * 1024
_BYTES_IN_ALL_REQUESTS = 8 * limits.BODY_BYTES
_HEAD_BYTES = 64 * 1024
_SECONDS_FOR_HEAD = 10
_SECONDS_TO_LINGER = 2


class Bodies:
    """Reads requests' bodies, within a limit on each and a limit on all that are held at once."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise body_too_large()
        body, booked = bytearray(), 0
        try:
            loop = asyncio.get_running_loop()
            earned = loop.time() + _SECONDS_OF_SILENCE
            try:
                async with asyncio.timeout_at(earned) as deadline:
                    async for chunk in request.stream():
                        booked += len(chunk)
                        self._held += len(chunk)
                        self._check(booked)
                        body += chunk
                        earned += len(chunk) / _SLOWEST_BYTES_A_SECOND
                        deadline.reschedule(min(earned, loop.time() + _SECONDS_OF_SILENCE))
            except TimeoutError:
                raise InvalidInput(
                    "request_too_slow",
                    f"The body must arrive at {_SLOWEST_BYTES_A_SECOND // 1024} KiB a second, "
                    f"with no pause of {_SECONDS_OF_SILENCE} s. Have it ready before you connect.",
                ) from None
            whole = bytes(body)
            del body
            yield whole
        finally:
            self._held -= booked

    def _check(self, size: int) -> None:
        if size > limits.BODY_BYTES:
            raise body_too_large()
        if self._held > _BYTES_IN_ALL_REQUESTS:
            raise TryAgain("server_busy", "Too many large requests are under way. Try again.")


class Connection(HttpToolsProtocol):
    """Bounds what uvicorn reads without end: a request's head, and a body that was refused."""

    _watchdog: asyncio.TimerHandle | None = None
    _unused_bytes = 0  # Received since the parser last handed the application anything.
    _in_request = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_in(_SECONDS_FOR_HEAD)

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_in(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unused_bytes += len(data)
        super().data_received(data)
        if self._unused_bytes > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {_HEAD_BYTES // 1024} KiB.")

    def on_headers_complete(self) -> None:
        self._unused_bytes, self._in_request = 0, True
        self._close_in(None)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unused_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_request = False
        if self.cycle.response_complete:
            self._close_in(_SECONDS_FOR_HEAD)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            # Closing on unread bytes would reset the connection before the refusal is read.
            self._close_in(_SECONDS_TO_LINGER if self._in_request else _SECONDS_FOR_HEAD)
        super().on_response_complete()

    def _close_in(self, seconds: float | None) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog = self.loop.call_later(seconds, self.transport.abort) if seconds else None
