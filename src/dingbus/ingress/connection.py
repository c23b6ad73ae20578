"""One client's connection, and the limits on how long it can make the server wait."""

import asyncio

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dingbus import logs
from dingbus.errors import InvalidInput

_HEAD_BYTES = 64 * 1024
_SLOWEST_BYTES_A_SECOND = 64 * 1024
_SECONDS_OF_SILENCE = 5
_SECONDS_FOR_HEAD = 10
_SECONDS_TO_LINGER = 2
_SECONDS_UNREAD = 30  # The kernel's buffers make even a steady reader's progress come in bursts.
_NO_LIMIT = float("inf")

_TOO_SLOW = InvalidInput(
    "request_too_slow",
    f"The body must arrive at {_SLOWEST_BYTES_A_SECOND // 1024} KiB a second, with no pause of "
    f"{_SECONDS_OF_SILENCE} s. Have it ready before you connect.",
)
_HEAD_TOO_LARGE = InvalidInput(
    "headers_too_large", f"The headers are over {_HEAD_BYTES // 1024} KiB. Send fewer."
)
_NOT_HTTP = InvalidInput(
    "malformed_request", "This is not well-formed, plain HTTP/1.1. For https://, use a proxy."
)


class Connection(HttpToolsProtocol):
    """Bounds what uvicorn would read or await without end: heads, bodies, and refused bodies.

    The client has a credit of seconds, which a timer counts down and its progress fills up. That
    costs a request no timer of its own, and the server's own delays are not charged to the client.
    """

    _seconds_left: float = _SECONDS_FOR_HEAD
    _unused_bytes = 0  # Received since the parser last had anything for the application.
    _in_body = False
    _is_counting = True
    _reading_check: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._count_down)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._stop_checking_reading()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._check_reading(_NO_LIMIT)

    def resume_writing(self) -> None:
        self._stop_checking_reading()
        super().resume_writing()

    def _check_reading(self, unsent_before: float) -> None:
        """A large answer may take as long as it needs, while the client goes on reading it."""
        if (unsent := self.transport.get_write_buffer_size()) < unsent_before:
            self._reading_check = self.loop.call_later(_SECONDS_UNREAD, self._check_reading, unsent)
        else:
            self.transport.abort()

    def _stop_checking_reading(self) -> None:
        if self._reading_check:
            self._reading_check.cancel()

    def data_received(self, data: bytes) -> None:
        self._unused_bytes += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        if self._unused_bytes > _HEAD_BYTES:
            self._hang_up("431 Request Header Fields Too Large", _HEAD_TOO_LARGE)

    def _parse(self, data: bytes) -> None:
        """Java's client and `curl --http2` offer an upgrade, and the parser then skips the body.

        uvicorn would pass such a request on as empty, so it is parsed again without the offer.
        """
        while True:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    break
                data = self._head_without_upgrade() + data[offer.args[0] :]
                self.parser = HttpRequestParser(self)
            except HttpParserError:
                break
        self._hang_up("400 Bad Request", _NOT_HTTP)

    def _head_without_upgrade(self) -> bytes:
        start = b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)
        headers = (b"%s: %s" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"", b""])

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._seconds_left, self._unused_bytes, self._in_body = _SECONDS_OF_SILENCE, 0, True
        self._resume_count()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unused_bytes = 0
        if not self.cycle.response_complete:
            earned = len(body) / _SLOWEST_BYTES_A_SECOND
            self._seconds_left = min(self._seconds_left + earned, _SECONDS_OF_SILENCE)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._in_body = False
        self._seconds_left = _SECONDS_FOR_HEAD if self.cycle.response_complete else _NO_LIMIT
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.pipeline:
            # Closing on unread bytes would reset the connection before the refusal is read.
            self._seconds_left = _SECONDS_TO_LINGER if self._in_body else _SECONDS_FOR_HEAD
            self._resume_count()
        super().on_response_complete()

    def _resume_count(self) -> None:
        if not (self._is_counting or self.transport.is_closing()):
            self._is_counting, self._timer = True, self.loop.call_later(1, self._count_down)

    def _count_down(self) -> None:
        if self._seconds_left == _NO_LIMIT:  # An open poll wakes nothing.
            self._is_counting = False
            return
        self._seconds_left -= 1
        self._timer = self.loop.call_later(1, self._count_down)
        if self._seconds_left < 0:
            if self._in_body and not self.cycle.response_started:
                self._hang_up("408 Request Timeout", _TOO_SLOW)
                self._in_body = False  # So the next tick ends it, if the reply is never read.
            else:
                self.transport.abort()

    def _hang_up(self, status: str, error: InvalidInput) -> None:
        if not self.transport.is_closing():
            logs.warning("refused", error=error.code)
            body = to_json(error.to_json())
            head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\nconnection: close\r\n"
            self.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
            self.transport.close()
