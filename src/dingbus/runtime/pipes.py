"""Feeding a process and reading from it. Output that nobody reads waits in the pipe."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

CHUNK_BYTES = 65_536
LEFT_OPEN = "something that it left running holds its output, and whatever that adds is lost"

_SECONDS_OF_SILENCE = 1
_SECONDS_AFTER_EXIT = 10
_LARGEST_PIPE_BYTES = 1024 * 1024
_ERROR_TAIL_BYTES = 2_000


class Pipes:
    """Those of one child. Its standard input is closed once all of `stdin` is sent."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        stdin: Iterable[bytes] = (),
        on_errors: Callable[[bytes], None] = lambda chunk: None,
    ) -> None:
        self.errors = b""  # The end of its standard error.
        self._process, self._on_errors = process, on_errors
        self._pieces = filter(None, stdin)
        self._unsent = memoryview(next(self._pieces, b""))
        self._selector = selectors.PollSelector()
        for pipe in filter(None, [process.stdin, process.stdout, process.stderr]):
            os.set_blocking(pipe.fileno(), False)
            event = selectors.EVENT_WRITE if pipe is process.stdin else selectors.EVENT_READ
            self._selector.register(pipe, event, pipe)

    @property
    def are_open(self) -> bool:
        return bool(self._selector.get_map())

    @property
    def is_output_open(self) -> bool:
        return bool(self._process.stdout and not self._process.stdout.closed)

    def until_exit(self, has_time: Callable[[], bool] = lambda: True) -> Iterator[bytes]:
        while self.are_open and self._process.poll() is None and has_time():
            yield from self.pump(0.05)
        while self._process.poll() is None and has_time():
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(0.05)
        # Even with no time left: a slow reader must not lose the end of a command that finished.
        if self._process.returncode is not None:
            yield from self._after_exit(has_time)

    def pump(self, timeout: float, most_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
        """Serve each pipe that is ready, once. Gives what came on standard output."""
        for key, _ in self._selector.select(timeout):
            if key.data is self._process.stdin:
                goes_on = self._send(key.fd)
            else:
                goes_on = bool(chunk := os.read(key.fd, most_bytes))
                if key.data is self._process.stderr:
                    self.errors = (self.errors + chunk)[-_ERROR_TAIL_BYTES:]
                    self._on_errors(chunk)
                elif chunk:
                    yield chunk
            if not goes_on:
                self._selector.unregister(key.fileobj)
                key.data.close()

    def _after_exit(self, has_time: Callable[[], bool]) -> Iterator[bytes]:
        """A filter, as in `exec > >(sort)`, ends soon after. A child in the background may not."""
        latest = time.monotonic() + _SECONDS_AFTER_EXIT
        deadline = time.monotonic() + _SECONDS_OF_SILENCE
        while self.is_output_open and time.monotonic() < min(deadline, latest) and has_time():
            for chunk in self.pump(0.05):
                yield chunk
                deadline = time.monotonic() + _SECONDS_OF_SILENCE
        yield from self.pump(0, _LARGEST_PIPE_BYTES)

    def _send(self, descriptor: int) -> bool:
        """Says whether more is to be sent."""
        try:
            written = os.write(descriptor, self._unsent[:CHUNK_BYTES])
        except BrokenPipeError:  # A command need not read its input.
            return False
        self._unsent = self._unsent[written:] or memoryview(next(self._pieces, b""))
        return bool(self._unsent)
