"""What a worker and a handler's process say to each other."""

import math
import pickle
import select
import socket
import time
from dataclasses import fields
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

from dingbus.model.message import Message
from dingbus.model.times import from_millis, to_millis

_LONGEST_POLL_SECONDS = 86_400  # Its milliseconds must fit in a C int.

_NAMES = [each.name for each in fields(Message)]
_TIME = _NAMES.index("created_at")
_values_of = attrgetter(*_NAMES)


def row_of(message: Message) -> list[Any]:
    """Plain values: pickle finds any other object's class by name, which outlasts a quick call."""
    row = list(_values_of(message))
    row[_TIME] = to_millis(message.created_at)
    return row


def message_in(row: list[Any]) -> Message:
    row[_TIME] = from_millis(row[_TIME])
    return Message(*row)


class Batch(NamedTuple):
    """Calls to make in order.

    The reply is None, or the last call's error, or its output if that is not in `progress`.
    """

    rows: list[list[Any]]
    is_coalesced: bool  # Then all the messages make one call.
    start_by: float  # On the monotonic clock. Only the first call may start later.
    keeps_outputs: bool

    @property
    def calls(self) -> int:
        return 1 if self.is_coalesced else len(self.rows)


class Started(NamedTuple):
    """The first word on a channel."""

    pid: int


class Ended(NamedTuple):
    """The fork server's last word on a channel."""

    status: int  # Negative after a signal.


class Channel:
    """One end of a socket pair, on which the two sides take turns to send a pickle.

    It makes few system calls, since each hands the worker's interpreter to another thread.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._reader = end.makefile("rb")
        self._poll = select.poll()

    def send(self, value: object, deadline: float = math.inf) -> None:
        """A deadline is on the monotonic clock."""
        # Unlike `dumps`, this does not copy a large body.
        pickle.dump(value, SimpleNamespace(write=partial(self._write, deadline=deadline)))

    def receive(self, deadline: float = math.inf) -> Any:
        """The deadline is for the first byte. Raises `EOFError` once the other end is closed."""
        if deadline < math.inf and not self._is_ready(select.POLLIN, deadline):
            raise TimeoutError
        return pickle.load(self._reader)

    def has_input(self, seconds: float = 0) -> bool:
        return self._is_ready(select.POLLIN, time.monotonic() + seconds)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def _write(self, data: bytes, deadline: float) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self.socket.send(unsent, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                if not self._is_ready(select.POLLOUT, deadline):
                    raise TimeoutError from None

    def _is_ready(self, event: int, deadline: float) -> bool:
        self._poll.register(self.socket, event)
        while True:
            left = max(deadline - time.monotonic(), 0)
            if self._poll.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
                return True
            if left <= _LONGEST_POLL_SECONDS:
                return False
