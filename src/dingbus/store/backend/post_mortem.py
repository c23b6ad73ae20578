"""Why the private Redis does not run, from what it left in its folder."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from dingbus.errors import RedisAway
from dingbus.model.text import decode
from dingbus.store.backend.disk import low_disk

_LOG_BYTES = 4096


def full_disk(folder: Path) -> RedisAway | None:
    """With an fsync for every write, Redis exits at the first one that fails."""
    if not ((disk := low_disk(folder)) and disk.is_full):
        return None
    return RedisAway(
        f"The private Redis cannot write, because the disk of {folder} is full. Free some space, "
        "but delete nothing in that folder. Redis starts again by itself, with every message."
    )


def failed_start(folder: Path, program: Path) -> RedisAway:
    log, files = folder / "redis.log", folder / "appendonlydir"
    checker = program.name.replace("-server", "-check-aof")
    repair = f"`{checker} --fix {shlex.quote(str(files / 'appendonly.aof.manifest'))}`"
    # Every command in such a file ends with a line break.
    if any(_tail(path, 1) == b"\0" for path in files.glob("*.incr.aof")):
        return RedisAway(
            "The private Redis did not start: its append-only file ends in zeros, as a power cut "
            f"leaves it. Copy {files} to keep it safe, then cut the zeros off with {repair}."
        )
    if full := full_disk(folder):
        return full
    last_words = decode(_tail(log, _LOG_BYTES)).strip().rpartition("\n")[2].partition(" # ")[2]
    if "append only file" in last_words and "format" in last_words:
        return RedisAway(
            f"The private Redis did not start: its append-only file is damaged. Restore {files} "
            f"from a backup; or copy it, then drop the damage and all after it with {repair}."
        )
    said = f" ({last_words.rstrip('.')})" if last_words else ""
    return RedisAway(f"The private Redis did not start{said}. Its log is {log}.")


def _tail(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read()
    return b""
