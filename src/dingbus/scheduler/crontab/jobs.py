"""Each job of a crontab as a source that gives it what cron gave it."""

import getpass
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dingbus.model.schedule import check_zone
from dingbus.model.source import validate_options
from dingbus.model.validation import as_value_error
from dingbus.scheduler.crontab import names, schedules
from dingbus.scheduler.crontab.syntax import Command, Line, refusal

_SHELL = "/bin/sh"
_AS_IN_CRON = {
    "stderr": True,
    "skip_empty": True,
    "catch_up": "none",
    # Cron has no limit, but it also starts the next run beside one that hangs.
    "timeout": "1d",
}
_SECRET = re.compile(
    r"^\w*((PASSW|SECRET|TOKEN)\w*|_(PASS|PWD|KEY))=|://[^/@:]*:[^/@]+@", re.IGNORECASE
)


@dataclass(frozen=True)
class Job:
    line: Line
    name: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Remark:
    line: Line
    text: str
    is_left_out: bool = False

    def __str__(self) -> str:
        if self.is_left_out:
            return f"line {self.line.number} is left out ({self.text}): {self.line.text}"
        return f"line {self.line.number}: {self.text}."

    def to_json(self) -> dict[str, Any]:
        return {"line": self.line.number, "text": self.line.text, "message": self.text}


class Crontab:
    """Every line becomes a job, a variable of the later jobs, or a remark that it is left out."""

    def __init__(
        self, lines: Sequence[Line], *, to: Sequence[str], zone: str | None, is_system: bool
    ) -> None:
        self.lines = lines
        self.jobs: dict[str, Job] = {}
        self.remarks: list[Remark] = []
        self._to, self._zone, self._user = list(to), zone, _user_name()
        home = str(Path.home())
        self._env = {"HOME": home, "LOGNAME": self._user, "PATH": "/usr/bin:/bin", "SHELL": _SHELL}
        # /etc/crontab and the files in /etc/cron.d name a user before each command.
        first_words = {job[1].split()[0] for line in lines if (job := line.job)}
        self._names_users = is_system or "root" in first_words
        for line in lines:
            try:
                self._read(line)
            except ValueError as error:
                self.remarks.append(Remark(line, str(error), is_left_out=True))
        if not self.jobs:
            reasons = [str(each) for each in self.remarks if each.is_left_out][:10]
            raise refusal("\n  ".join(["has no job that can be carried over.", *reasons]))

    def _read(self, line: Line) -> None:
        if variable := line.variable:
            self._set(line, *variable)
        elif job := line.job:
            self._add(line, *job)
        elif not line.is_comment:
            raise ValueError("it is neither NAME=VALUE nor a schedule with a command")

    def _set(self, line: Line, name: str, value: str) -> None:
        if name == "LOGNAME":
            raise ValueError("cron does not let LOGNAME be set")
        self._env[name] = value
        if remark := _about_variable(name, value):
            self.remarks.append(Remark(line, remark))

    def _add(self, line: Line, schedule: str, typed: str) -> None:
        command = Command.parse(self._without_user(typed) if self._names_users else typed)
        cron, about_schedule = schedules.carried_over(schedule, command.text)
        if not command.text.strip():
            raise ValueError("it has no command")
        if command.text.startswith(("*", "?")):
            raise ValueError("its schedule has more than five fields")
        options = {
            "to": self._to[0] if len(self._to) == 1 else self._to,
            "cron": cron,
            "tz": self._zone_now(),
            "command": _for_shell(command, self._env["SHELL"]),
            "dir": self._env["HOME"],
            **_AS_IN_CRON,
            "only_failures": command.mails_only_failures or self._env.get("MAILTO") == "",
            "env": dict(self._env),
        }
        name = names.name_for(command.text, self.jobs)
        with as_value_error():
            validate_options(name, options)
        self.jobs[name] = Job(line, name, options)
        self.remarks += [Remark(line, each) for each in (about_schedule, _about(command)) if each]

    def _without_user(self, typed: str) -> str:
        user, *rest = typed.split(maxsplit=1)
        if user != self._user:
            raise ValueError(
                f"this is a system crontab, and the line runs as {user}; import it as that user, "
                "for a worker of theirs"
            )
        return "".join(rest)

    def _zone_now(self) -> str:
        if own := self._env.get("CRON_TZ"):
            try:
                return check_zone(own)
            except ValueError as error:
                raise ValueError(f"CRON_TZ: {error}") from None
        self._zone = self._zone or schedules.local_zone()
        return self._zone


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # In a container, a user may be only a number.
        return str(os.getuid())


def _for_shell(command: Command, shell: str) -> str | list[str]:
    words = [shell, "-c", command.text]
    if command.stdin:
        return f"printf %s {shlex.quote(command.stdin)} | {shlex.join(words)}"
    return command.text if shell == _SHELL else words


def _about(command: Command) -> str:
    if command.stdin:
        return (
            "as in cron, the command ends at its first %, and the rest is its standard input; "
            "a % that is meant for the command is written \\%"
        )
    if "\\\\" in command.text:
        return "its \\\\ stays, as in cronie; Debian's cron would pass on a single \\"
    return ""


def _about_variable(name: str, value: str) -> str:
    if name == "MAILTO":
        return (
            f"no mail goes to {value}, only messages" if value else "only failures make a message"
        )
    if name == "RANDOM_DELAY":
        return "RANDOM_DELAY has no effect, so the jobs start on time"
    if name == "TZ":
        return "as in cron, TZ reaches the commands and does not move their schedules"
    if _SECRET.search(f"{name}={value}"):
        return (
            f"every client of the bus can read {name}; if it is a secret, move it from the file "
            "to the worker's environment"
        )
    return f"as in cron, the $ in {name} is not expanded" if "$" in value else ""
