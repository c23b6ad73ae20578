"""Plain connections, on which hiredis alone speaks: importing redis-py outlasts a whole emit."""

import os
import re
import socket
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import hiredis

from dingbus.store.backend.failures import SECONDS_TO_CONNECT, Failure, Lost, TimedOut
from dingbus.store.backend.steps import Word

_PLAIN_URL = re.compile(
    r"(?:redis://[^/?#]*(?:/(\d*))?|unix://(?:[^/?#]*@)?/[^?#]*(?:\?db=(\d+))?)", re.ASCII
)


class _Connection(NamedTuple):
    socket: socket.socket
    reader: hiredis.Reader


class Sockets:
    """Safe to share between threads, and across a fork."""

    is_fake = False

    def __init__(self, url: str, timeout: float) -> None:
        """Raises ValueError for a URL that needs more than a socket, a login and a database."""
        if not (match := _PLAIN_URL.fullmatch(url)):
            raise ValueError("not a plain URL")
        parts = urlsplit(url)
        self._path = unquote(parts.path) if parts.scheme == "unix" else ""
        self._host, self._port = unquote(parts.hostname or "localhost"), parts.port or 6379
        self.address = self._path or f"{self._host}:{self._port}"
        self._greeting: list[Sequence[Word]] = []
        if parts.username or parts.password:
            login = [parts.username] if parts.username else []
            self._greeting.append(["AUTH", *map(unquote, [*login, parts.password or ""])])
        if database := int(match[1] or match[2] or 0):
            self._greeting.append(["SELECT", database])
        self.timeout = timeout
        self._idle: list[_Connection] = []
        self._pid = os.getpid()

    def exchange(
        self, commands: Sequence[Sequence[Word]], meanwhile: Callable[[], object] | None = None
    ) -> list[Any]:
        """A connection is reused only after all its replies were read, so none can go astray."""
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        replies = _exchange(connection, commands, meanwhile)
        self._idle.append(connection)
        return replies

    def hang_up(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.socket.close()

    def _connect(self) -> _Connection:
        try:
            opened = self._open()
        except (OSError, UnicodeError) as error:
            raise _broken(error) from None
        opened.settimeout(self.timeout)
        connection = _Connection(opened, hiredis.Reader(replyError=Failure, protocolError=Lost))
        _exchange(connection, self._greeting, None)
        return connection

    def _open(self) -> socket.socket:
        if not self._path:
            # Given text, Python would import its IDNA codec for any name.
            host: Any = self._host.encode("ascii" if self._host.isascii() else "idna")
            seconds = min(self.timeout, SECONDS_TO_CONNECT)
            opened = socket.create_connection((host, self._port), seconds)
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            return opened
        with socket.socket(socket.AF_UNIX) as opening:
            opening.settimeout(SECONDS_TO_CONNECT)
            opening.connect(self._path)
            return opening.dup()


def _exchange(
    connection: _Connection,
    commands: Sequence[Sequence[Word]],
    meanwhile: Callable[[], object] | None,
) -> list[Any]:
    try:
        packed = [hiredis.pack_command(tuple(each)) for each in commands]  # type: ignore[arg-type]
        _send(connection, b"".join(packed))
        if meanwhile:
            meanwhile()
        return [_receive(connection) for _ in commands]
    except BaseException:
        connection.socket.close()
        raise


def _send(connection: _Connection, packed: bytes) -> None:
    rest = memoryview(packed)
    try:
        while rest:  # Not `sendall`, whose time-out is for the whole of a large body.
            rest = rest[connection.socket.send(rest) :]
    except OSError as error:
        raise _broken(error) from None


def _receive(connection: _Connection) -> Any:
    while (reply := connection.reader.gets()) is False:
        try:
            received = connection.socket.recv(65_536)
        except OSError as error:
            raise _broken(error) from None
        if not received:
            raise Lost("it closed the connection")
        connection.reader.feed(received)
    if isinstance(reply, Failure):
        raise reply
    return reply


def _broken(error: OSError | UnicodeError) -> Failure:
    if isinstance(error, TimeoutError):
        return TimedOut("it does not answer")
    return Lost(getattr(error, "strerror", None) or str(error))
