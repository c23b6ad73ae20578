"""Whether a disk is running out of room."""

import os
from pathlib import Path
from typing import NamedTuple

_MIB = 2**20
# A disk is low below both: a share of its size, and an amount.
_FILLING = 0.1, 2048 * _MIB
_FULL = 0.01, 32 * _MIB


class LowDisk(NamedTuple):
    is_full: bool
    left: str  # As "12 MiB of 20,480 MiB".


def low_disk(folder: Path) -> LowDisk | None:
    """None if the folder's disk has room, or cannot be asked."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    if disk.f_files and not disk.f_favail:
        return LowDisk(True, "no inode")
    free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    is_filling, is_full = (free < min(share * size, most) for share, most in (_FILLING, _FULL))
    left = f"{free // _MIB:,} MiB of {size // _MIB:,} MiB"
    return LowDisk(is_full, left) if is_filling else None
