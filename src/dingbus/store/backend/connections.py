"""Connections that are used directly, for the scripts on the hot path.

This skips the pool's checks and the client's bookkeeping, a sixth of the time of one emit, and
lets a caller prepare its next request while Redis works on this one.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import redis


class Connections:
    """Safe to share between threads, and across a fork."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self._pool = pool
        self._idle: list[Any] = []
        self._pid = os.getpid()

    def send(self, commands: Sequence[Sequence[Any]]) -> Callable[[], Any]:
        """Returns a function that waits for the last command's reply.

        A connection is reused only after all its replies were read, so none can go astray.
        """
        connection = self._take()
        packed = [part for command in commands for part in connection.pack_command(*command)]
        connection.send_packed_command(packed, check_health=False)

        def receive() -> Any:
            try:
                replies = [connection.read_response() for _ in commands]
            except BaseException:
                connection.disconnect()
                raise
            self._idle.append(connection)
            return replies[-1]

        return receive

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.disconnect()

    def _take(self) -> Any:
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return self._pool.connection_class(**self._pool.connection_kwargs)
