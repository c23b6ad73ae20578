"""Inside a handler's process: load one function, then call it for each message that comes."""

import asyncio
import contextvars
import inspect
import os
import pkgutil
import socket
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from pathlib import Path
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from dingbus.errors import NotNow
from dingbus.model import bodies, limits
from dingbus.workers.ding import Failed, worded
from dingbus.workers.handlers import progress
from dingbus.workers.handlers.channel import Batch, Channel, message_in


def serve(channel_descriptor: int, pipe: int) -> None:
    """Until the channel is closed. In a batch, each call that returns is noted on the `pipe`."""
    os.set_blocking(pipe, False)
    channel = Channel(socket.socket(fileno=channel_descriptor))
    with closing(channel), closing(_LastingLoop()) as loop, suppress(EOFError, ConnectionError):
        path, hidden = channel.receive()
        for name in hidden:
            os.environ.pop(name, None)
        try:
            function = _load(path)
        except BaseException as error:
            channel.send(worded(error))
            return
        channel.send(None)
        while True:
            loop.run_until_readable(channel_descriptor)
            reply = _call_each(function, Batch(*channel.receive()), loop, pipe)
            _flush_output()
            channel.send(reply)


class _LastingLoop:
    """One event loop for every call. Between calls it runs too, for the tasks that they left."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._runner.get_loop()  # It is the current one while the handler's module is imported.
        self._is_used = False

    def run(self, coroutine: Coroutine[Any, Any, object]) -> object:
        self._is_used = True
        return self._runner.run(coroutine, context=contextvars.copy_context())

    def run_until_readable(self, descriptor: int) -> None:
        if self._is_used:
            loop, readable = self._runner.get_loop(), asyncio.Event()
            loop.add_reader(descriptor, readable.set)
            loop.run_until_complete(readable.wait())
            loop.remove_reader(descriptor)

    def close(self) -> None:
        self._runner.close()


def _load(path: str) -> Callable[[Any], object]:
    # Last, so that a file in the worker's folder cannot stand in for a library.
    sys.path.append(str(Path.cwd()))
    function: Callable[[Any], object] = pkgutil.resolve_name(path)
    return function


def _call_each(
    function: Callable[[Any], object], batch: Batch, loop: _LastingLoop, pipe: int
) -> Failed | NotNow | bytes | None:
    messages = map(message_in, batch.rows)
    for argument in [list(messages)] if batch.is_coalesced else messages:
        try:
            result = function(argument)
            if result is not None and inspect.iscoroutine(result):
                result = loop.run(result)
            elif isinstance(result, GeneratorType | AsyncGeneratorType):
                return Failed("it is a generator, so calling it ran nothing: take out its yield")
            output = _output_of(result) if batch.keeps_outputs and result is not None else b""
        except BaseException as error:  # A handler's sys.exit() is only that call's failure.
            return worded(error)
        # In this order, so that what the worker reads after `start_by` is short by one at most.
        if batch.calls == 1 or not progress.note(pipe, output):
            return output
        if time.monotonic() >= batch.start_by:
            break
    return None


def _output_of(value: object) -> bytes:
    """The work is done by now, so no value is refused."""
    if isinstance(value, str):
        value = value[: limits.OUTPUT_BYTES].encode(errors="backslashreplace")
    if isinstance(value, bytes | bytearray | memoryview):
        return bodies.start_of(bytes(value))
    from pydantic_core import to_json

    try:
        return _output_of(to_json(value, inf_nan_mode="null", fallback=str))
    except (ValueError, TypeError):
        return _output_of(repr(value))


def _flush_output() -> None:
    """What a handler prints should reach the log now, and not be lost with its process."""
    with suppress(OSError, ValueError):
        sys.stdout.flush()
