"""What a worker and a handler's process say to each other."""

import pickle
import select
import socket
import time
from dataclasses import fields
from operator import attrgetter
from typing import Any, NamedTuple

from dingbus.message import Message

# A tuple pickles several times faster than the dataclass. `Message(*row)` is the way back.
row_of = attrgetter(*(each.name for each in fields(Message)))


class Batch(NamedTuple):
    """Calls to make in order. The reply is None, or the error of the call that ended the batch."""

    rows: list[tuple[Any, ...]]
    is_coalesced: bool  # Then all the messages make one call.
    start_by: float  # On the monotonic clock. Only the first call may start later.


class Started(NamedTuple):
    """The first word on a channel."""

    pid: int


class Ended(NamedTuple):
    """The fork server's last word on a channel."""

    status: int  # Negative after a signal.


class Channel:
    """One end of a socket pair that carries pickles. A deadline is on the monotonic clock."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._reader = end.makefile("rb")

    def send(self, value: object, deadline: float | None = None) -> None:
        self._limit_to(deadline)
        self.socket.sendall(pickle.dumps(value))

    def receive(self, deadline: float | None = None) -> Any:
        """Raises `EOFError` at the end. After a `TimeoutError` nothing more can be received."""
        self._limit_to(deadline)
        return pickle.load(self._reader)

    def has_input(self, seconds: float = 0) -> bool:
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _limit_to(self, deadline: float | None) -> None:
        if deadline is not None:
            self.socket.settimeout(max(deadline - time.monotonic(), 0.001))
