"""Evaluates expressions in another process, because nothing else can stop one that is under way."""

import json
import marshal
import subprocess
import sys
from contextlib import suppress
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any

_MOST_IDLE = 8

# True, false, the text of an error, or None for an expression that overran its time.
Answer = bool | str | None


class _Process:
    def __init__(self) -> None:
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C leaves it to serve the requests that are under way.
        )

    def ask(self, request: bytes, lines: int) -> list[bytes]:
        """Fewer lines if it died."""
        assert self._popen.stdin and self._popen.stdout
        with suppress(BrokenPipeError):
            self._popen.stdin.write(len(request).to_bytes(4) + request)
            self._popen.stdin.flush()
        return [line for line in islice(self._popen.stdout, lines) if line.endswith(b"\n")]

    def close(self) -> None:
        with suppress(BrokenPipeError), self._popen:
            pass


_idle: SimpleQueue[_Process] = SimpleQueue()


def evaluate(variables: dict[str, Any], texts: list[str], seconds: float) -> list[Answer]:
    """Each expression gets `seconds` of processor time. Raises OSError if none can be tried."""
    answers: list[Answer] = []
    one_by_one = False  # Slower, so only after a death, to see whose it was.
    while rest := texts[len(answers) :]:
        process = _Process() if one_by_one else _idle_or_new()
        expected = 1 + len(rest) if one_by_one else 1
        lines = process.ask(marshal.dumps((variables, rest, seconds, one_by_one)), expected)
        is_alive = len(lines) == expected
        if is_alive and _idle.qsize() < _MOST_IDLE:
            _idle.put(process)
        else:
            process.close()
        if is_alive or one_by_one:
            if not lines:
                raise OSError("the process that evaluates them failed; see the server's log")
            answers += chain.from_iterable(map(json.loads, lines))
            answers += [] if is_alive else [None]
        one_by_one = True
    return answers


def _idle_or_new() -> _Process:
    try:
        return _idle.get_nowait()
    except Empty:
        return _Process()
