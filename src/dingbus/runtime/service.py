"""Having this user's service manager run a command, and run it again after a reboot."""

import getpass
import os
import plistlib
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape


class Service(NamedTuple):
    command: Sequence[str]
    folder: Path
    log: Path


class Systemd:
    start = (
        "systemctl --user daemon-reload",
        "systemctl --user enable dingbus.service",
        "systemctl --user restart dingbus.service",
    )
    stop = ("systemctl --user disable --now dingbus.service",)

    @property
    def path(self) -> Path:
        chosen = Path(os.environ.get("XDG_CONFIG_HOME", ""))
        folder = chosen if chosen.is_absolute() else Path.home() / ".config"
        return folder / "systemd/user/dingbus.service"

    def text(self, service: Service) -> str:
        return f"""\
# Written by `dingbus service install`, which writes it anew each time.
[Unit]
Description=dingbus: DINGs, schedules and webhooks
# Never give up: Redis may be away for longer than any limit.
StartLimitIntervalSec=0

[Service]
ExecStart={" ".join(map(self.word, service.command))}
ExecReload=/bin/sh -c 'kill -HUP "$$MAINPID"'
WorkingDirectory={str(service.folder).replace("%", "%%")}
Restart=on-failure
RestartSec=5
# The roles finish what they have in hand first, and one handler's end is not everyone's.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"""

    def word(self, text: str) -> str:
        escaped = text.replace("%", "%%").replace("$", "$$")
        if shlex.quote(text) == text:
            return escaped
        return '"' + escaped.replace("\\", "\\\\").replace('"', '\\"') + '"'

    def without_login(self) -> str | None:
        if Path("/var/lib/systemd/linger", user := getpass.getuser()).exists():
            return None
        return (
            "It runs only while you are logged in. To have it start at boot and outlast your "
            f"logout, run `loginctl enable-linger {user}`, with sudo if that is refused."
        )


class Launchd:
    @property
    def start(self) -> Sequence[str]:
        return (f"launchctl bootstrap gui/{os.getuid()} {shlex.quote(str(self.path))}",)

    @property
    def stop(self) -> Sequence[str]:
        return (f"launchctl bootout gui/{os.getuid()}/dingbus",)

    @property
    def path(self) -> Path:
        return Path.home() / "Library/LaunchAgents/dingbus.plist"

    def text(self, service: Service) -> str:
        job = {
            "Label": "dingbus",
            "ProgramArguments": list(service.command),
            "WorkingDirectory": str(service.folder),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 90,
            "StandardOutPath": str(service.log),
            "StandardErrorPath": str(service.log),
        }
        return plistlib.dumps(job).decode()

    def word(self, text: str) -> str:
        return f"<string>{escape(text)}</string>"

    def without_login(self) -> str | None:
        return (
            "macOS starts it when you log in. To have it start at boot, turn on automatic login "
            "in System Settings, under Users & Groups."
        )


def manager() -> Systemd | Launchd:
    return Launchd() if sys.platform == "darwin" else Systemd()


def run(commands: Sequence[str]) -> str | None:
    """Why the first one that failed did so."""
    for command in commands:
        try:
            done = subprocess.run(
                shlex.split(command), stdin=subprocess.DEVNULL, capture_output=True, check=False,
                text=True, errors="replace",
            )  # fmt: skip
        except OSError as error:
            return f"{error.filename}: {error.strerror}"
        if done.returncode:
            return done.stderr.strip() or f"`{command}` exited {done.returncode}"
    return None
