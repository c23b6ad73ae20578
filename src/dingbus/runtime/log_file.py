"""The log of `dingbus up`: all that it and its children print, in files that take turns."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

LARGEST_BYTES = 20 * 2**20
OLDER_FILES = 3
_LONGEST_LINE_BYTES = 2**16


class LogFile:
    """One process writes it, so a rotation loses no line. The others print into its pipes."""

    def __init__(self, home: Path) -> None:
        self.path = home / "logs" / "up.log"
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()

    def open(self) -> BinaryIO:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.path.open("ab", buffering=0)

    def reopen(self) -> None:
        with self._lock:
            self._close()

    def add_last_words(self, text: str) -> None:
        """Why a service does not start, which would otherwise reach only its manager."""
        if self.path.exists() and not _is_at(2, self.path):
            with suppress(OSError), self._lock:
                self._write(f"{text}\n".encode(errors="replace"))

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Meanwhile, standard output and error go to the file as well as where they went."""
        with self._capturing(1), self._capturing(2):
            yield

    @contextmanager
    def _capturing(self, descriptor: int) -> Iterator[None]:
        original, (readable, writable) = os.dup(descriptor), os.pipe()
        echo = None if _is_at(original, self.path) else original
        copier = threading.Thread(target=self._copy, args=[readable, echo], daemon=True)
        copier.start()
        os.dup2(writable, descriptor)
        os.close(writable)
        try:
            yield
        finally:
            os.dup2(original, descriptor)
            if echo is None:  # That may have been rotated since.
                with suppress(OSError), self.open() as newest:
                    os.dup2(newest.fileno(), descriptor)
            copier.join(1)  # A program that a handler left running may hold the pipe open.

    def _copy(self, readable: int, echo: int | None) -> None:
        """A full disk or a closed terminal costs lines, and must not hold up whoever prints."""
        with open(readable, "rb") as pipe:
            while line := pipe.readline(_LONGEST_LINE_BYTES):
                with suppress(OSError), self._lock:
                    self._write(line)
                if echo is not None:
                    with suppress(OSError):
                        os.write(echo, line)

    def _write(self, line: bytes) -> None:
        self._file = self._file or self.open()
        self._file.write(line)
        if self._file.tell() > LARGEST_BYTES:
            self._close()
            rotate(self.path)

    def _close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def rotate(path: Path) -> None:
    """If it is large enough. The oldest file is dropped."""
    with suppress(FileNotFoundError):
        if path.stat().st_size > LARGEST_BYTES:
            for older, newer in pairwise(_with_older(path)):
                with suppress(FileNotFoundError):
                    newer.replace(older)


def lines(path: Path, *, follow: bool) -> Iterator[bytes | None]:
    """All that is kept, oldest first. None says that there is no more for now."""
    with ExitStack() as stack:
        kept = list(filter(None, map(_opened, _with_older(path))))
        for file in kept:
            yield from _lines_in(stack.enter_context(file))
        yield None
        if follow:
            yield from _followed(path, kept[-1] if kept else None)


def _followed(path: Path, file: BinaryIO | None) -> Iterator[bytes | None]:
    while True:
        time.sleep(0.1)
        has_moved = not (file and _is_at(file.fileno(), path))
        if file:
            if os.fstat(file.fileno()).st_size < file.tell():  # Something emptied it.
                file.seek(0)
            yield from _lines_in(file)
        if has_moved and (newest := _opened(path)):
            if file:
                yield from _lines_in(file)
                file.close()
            file = newest
        yield None


def _lines_in(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(_LONGEST_LINE_BYTES):
        yield line


def _with_older(path: Path) -> list[Path]:
    return [*(path.with_name(f"{path.name}.{age}") for age in range(OLDER_FILES, 0, -1)), path]


def _opened(path: Path) -> BinaryIO | None:
    try:
        return path.open("rb")
    except FileNotFoundError:
        return None


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError:
        return False
