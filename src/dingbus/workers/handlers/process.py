"""A handler's process, as the worker sees it."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from dingbus.errors import NotNow
from dingbus.runtime import processes
from dingbus.workers.ding import Failed
from dingbus.workers.handlers import progress
from dingbus.workers.handlers.channel import Batch, Channel, Ended, Started
from dingbus.workers.handlers.fork_server import ForkServer

_SECONDS_TO_EXIT = 2

# Is told, once `start_by` has passed, the outputs so far. Only the next call may still run.
OnSlow = Callable[[list[bytes]], None]


class Outcome(NamedTuple):
    outputs: list[bytes]  # One for each call that returned; empty unless it is to be a result.
    error: Failed | NotNow | None = None  # That of the next one.


class HandlerProcess:
    """Runs one function, for one thread at a time. It is killed when a deadline passes."""

    def __init__(
        self, server: ForkServer, function: str, deadline: float, hidden: list[str]
    ) -> None:
        """Start it without the `hidden` variables and load the function, or raise `Failed`."""
        self.function = function
        self.is_running = True
        self._pid: int | None = None
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        read_end, write_end = os.pipe()
        os.set_blocking(read_end, False)
        self._progress = os.fdopen(read_end, "rb", buffering=0)
        with theirs, os.fdopen(write_end, "wb"):
            server.fork(theirs.fileno(), write_end)
        if error := self._outcome_of(partial(self._load, deadline, hidden)):
            self.stop()
            raise Failed(f"{function} did not load: {error!s}")

    def call(self, batch: Batch, deadline: float, on_slow: OnSlow | None = None) -> Outcome:
        outputs: list[bytes] = []

        def exchange() -> object:
            self._send(tuple(batch), deadline)
            if on_slow and not self._channel.has_input(batch.start_by - time.monotonic()):
                outputs.extend(self._read_progress())
                on_slow(outputs)
            return self._channel.receive(deadline)

        reply = self._outcome_of(exchange)
        if batch.calls > 1:
            outputs += self._read_progress()
        if not self.is_running:
            self._close()
        if isinstance(reply, bytes):
            return Outcome([*outputs, reply])
        return Outcome(outputs, reply if len(outputs) < batch.calls else None)

    def has_ended_while_idle(self) -> bool:
        return self._channel.has_input()

    def stop(self) -> None:
        """Let it exit as a program does, running its `atexit` functions, or else kill it."""
        if self.is_running:
            with suppress(OSError):
                self._channel.socket.shutdown(socket.SHUT_WR)
            if not self._channel.has_input(_SECONDS_TO_EXIT):
                self._kill()
        self._close()

    def _outcome_of(self, exchange: Callable[[], Any]) -> Failed | NotNow | bytes | None:
        try:
            reply = exchange()
        except TimeoutError:
            reason = "timed out"
        except (EOFError, ConnectionError):
            reason = "its process was killed"
        else:
            if reply is None or isinstance(reply, Failed | NotNow | bytes):
                return reply
            reason = _describe(reply)
        self._kill()
        return Failed(reason)

    def _load(self, deadline: float, hidden: list[str]) -> object:
        if not isinstance(greeting := self._channel.receive(deadline), Started):
            return greeting
        self._pid = greeting.pid
        self._send((self.function, hidden), deadline)
        return self._channel.receive(deadline)

    def _send(self, request: object, deadline: float) -> None:
        with suppress(ConnectionError):  # The reply will say how it ended.
            self._channel.send(request, deadline)

    def _read_progress(self) -> list[bytes]:
        return progress.outputs_in(self._progress.read() or b"")

    def _kill(self) -> None:
        self.is_running = False
        if self._pid:
            processes.signal_group(self._pid)  # With whatever it has started.
            self._channel.has_input(_SECONDS_TO_EXIT)  # So that no retry runs beside it.

    def _close(self) -> None:
        self.is_running = False
        self._channel.close()
        self._progress.close()


def _describe(reply: Ended | OSError) -> str:
    if isinstance(reply, OSError):
        return f"no process could be started: {reply.strerror}"
    if reply.status < 0:
        return f"its process was killed by signal {-reply.status}"
    return f"its process ended with exit {reply.status}"
