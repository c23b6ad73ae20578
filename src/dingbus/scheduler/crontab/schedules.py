"""When a crontab's jobs run: their zone, and the schedules that dingbus spells otherwise."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from zlib import crc32

from dingbus.errors import InvalidInput
from dingbus.model.schedule import check_cron, check_zone

_FIELDS = (range(60), range(24), range(1, 32), range(1, 13), range(7))


def carried_over(schedule: str, command: str) -> tuple[str, str]:
    """The expression, and a remark if it is not as typed. Raises ValueError with the cause."""
    typed = schedule.lower()
    if typed == "@reboot":
        raise ValueError(
            "@reboot has no schedule; keep it in cron, or declare a program that stays running "
            "with --follow"
        )
    if typed.startswith("@"):
        return check_cron(typed), ""
    chance = crc32(command.encode())
    fields = map(partial(_plain_field, chance), typed.split(), _FIELDS)
    plain = check_cron(" ".join(fields))
    return plain, "" if plain == typed else f"its schedule {schedule!r} has become {plain!r}"


def _plain_field(chance: int, field: str, values: range) -> str:
    def picked(found: re.Match[str]) -> str:
        """cronie picks from `6~15` at random, each time that it reads the file."""
        choices = range(int(found[1] or values[0]), int(found[2] or values[-1]) + 1)
        return str(choices[chance % len(choices)]) if choices else found[0]

    def capped(found: re.Match[str]) -> str:
        """Cron runs `*/90` on the hour."""
        return found[0] if int(found[1]) <= len(values) else f"/{len(values)}"

    return re.sub(r"/(\d{1,9})", capped, re.sub(r"(\d{0,2})~(\d{0,2})", picked, field))


def local_zone() -> str:
    setting = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    if setting.startswith("/"):
        file = Path(setting)
        setting = str(file.resolve()) if file.exists() else "UTC"
    with suppress(ValueError):
        return check_zone(re.sub(r".*/zoneinfo[^/]*/(posix/)?", "", setting))
    raise InvalidInput(
        "invalid_input",
        f"This machine's time zone has no known name ({setting}). "
        "Give the zone of the crontab's times with --tz, as in --tz Europe/Berlin.",
    )
