"""Keeps a running server's routes and tokens those of its file."""

import stat
import time
from collections.abc import Callable
from pathlib import Path

from dingbus import logs
from dingbus.errors import InvalidInput
from dingbus.model.text import shorten

_SECONDS_BETWEEN_TRIES = 1
_LONGEST_MISTAKE = 2_000


class FollowedFile:
    """`adopt` reads the file and puts it to use, or raises InvalidInput and changes nothing."""

    def __init__(self, path: Path, adopt: Callable[[], None], beside: Path | None = None) -> None:
        self._paths, self._adopt = [path, beside] if beside else [path], adopt
        self._seen = self._versions()
        self._tried: object = self._seen
        self._tried_at = 0.0
        self.mistake: str | None = None

    def look(self) -> None:
        """To be called again and again. A file that is still being written is left alone."""
        earlier, self._seen = self._seen, self._versions()
        # Some mistakes, such as an unknown recipient, are mended outside the file.
        is_due = self.mistake and time.monotonic() > self._tried_at + _SECONDS_BETWEEN_TRIES
        if self._seen == earlier and (self._seen != self._tried or is_due):
            self._try()

    def forget(self) -> None:
        """The next look reads it, changed or not."""
        if all(self._seen):
            self._tried = None

    def _try(self) -> None:
        try:
            self._adopt()
            self.mistake = None
        except InvalidInput as error:
            mistake = shorten(" ".join(error.message.split()), _LONGEST_MISTAKE)
            if mistake != self.mistake:
                logs.warning("keeping the old routes", error=error.code, message=mistake)
            self.mistake = mistake
        self._tried, self._tried_at = self._seen, time.monotonic()

    def _versions(self) -> list[tuple[int, ...] | None]:
        return list(map(_version, self._paths))


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode):  # A pipe, as in `-f <(…)`, can be read only once.
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
