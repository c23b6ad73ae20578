"""Files that survive a power cut, and locks between the processes that share them."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_durably(path: Path, data: bytes, *, scratch: Path) -> None:
    """Once this returns the whole file is on disk; until then, no part of it has its name."""
    make_folder(path.parent)
    try:
        with scratch.open("wb") as file:
            file.write(data)
            file.flush()
            sync(file.fileno())
        scratch.replace(path)
    except OSError:
        scratch.unlink(missing_ok=True)
        raise
    _sync_folder(path.parent)


def sync(descriptor: int) -> None:
    """On macOS `fsync` leaves the data in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:  # Some file systems lack it. Any other failure is the disk's.
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def names_in(folder: Path) -> list[str]:
    """Sorted, without the hidden ones. A folder that does not exist is empty."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 - a Path for each of 100,000 names is slow.
    except FileNotFoundError:
        return []
    return sorted(name for name in names if not name.startswith("."))


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """The descriptor of a file or folder that no other thread or process holds meanwhile."""
    make_folder(path.parent)
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def describe(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
