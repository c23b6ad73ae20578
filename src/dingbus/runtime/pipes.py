"""Feeding a process and reading from it, until it ends."""

import os
import selectors
import subprocess
from collections.abc import Callable, Iterable, Iterator
from typing import IO

CHUNK_BYTES = 65_536

_LARGEST_PIPE_BYTES = 1024 * 1024


def exchange(
    process: subprocess.Popen[bytes],
    stdin: Iterable[bytes] = (),
    has_time: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[IO[bytes], bytes]]:
    """Each chunk that it writes, with its pipe.

    What it left in the background may keep the pipes open, and is not waited for.
    """
    pieces = filter(None, stdin)
    unsent, has_ended = memoryview(next(pieces, b"")), False
    with selectors.PollSelector() as selector:
        for pipe in filter(None, [process.stdin, process.stdout, process.stderr]):
            os.set_blocking(pipe.fileno(), False)
            event = selectors.EVENT_WRITE if pipe is process.stdin else selectors.EVENT_READ
            selector.register(pipe, event, pipe)
        while selector.get_map() and not has_ended and has_time():
            has_ended = process.poll() is not None
            for key, _ in selector.select(0 if has_ended else 0.05):
                if key.data is process.stdin:
                    unsent = _send(key.fd, unsent, pieces)
                    if unsent:
                        continue
                elif chunk := os.read(key.fd, _LARGEST_PIPE_BYTES if has_ended else CHUNK_BYTES):
                    yield key.data, chunk
                    continue
                selector.unregister(key.fileobj)
                key.data.close()


def _send(descriptor: int, unsent: memoryview, rest: Iterator[bytes]) -> memoryview:
    try:
        written = os.write(descriptor, unsent[:CHUNK_BYTES])
    except BrokenPipeError:  # A command need not read its input.
        return unsent[:0]
    return unsent[written:] or memoryview(next(rest, b""))
