"""What the environment says about where this process stands."""

import os
import pwd
import socket
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from dingbus.errors import InvalidInput
from dingbus.model.names import check_name
from dingbus.model.validation import checked

WEB_PASSWORD_VARIABLE = "DINGBUS_WEB_PASSWORD"
STARTED_VARIABLE = "DINGBUS_STARTED"  # Set for an agent that a worker starts.

_MACHINE_ID = Path("/etc/machine-id")


def home() -> Path:
    if folder := os.environ.get("DINGBUS_HOME"):
        return Path(os.path.expanduser(folder)).resolve()  # noqa: PTH111 (it never raises)
    return _data_folder() / "dingbus"


def _data_folder() -> Path:
    """The one that platformdirs names, whose import would slow every short command."""
    if (chosen := Path(os.environ.get("XDG_DATA_HOME", ""))).is_absolute():
        return chosen
    own = Path(os.environ.get("HOME", ""))
    if not own.is_absolute():
        with suppress(KeyError):
            own = Path(pwd.getpwuid(os.getuid()).pw_dir)
    if not own.is_absolute():
        raise InvalidInput("invalid_home", "This user has no home folder. Set DINGBUS_HOME.")
    return own / ("Library/Application Support" if sys.platform == "darwin" else ".local/share")


def usable_home() -> Path:
    """For those who cannot do without it. An `emit` that is given a URL can."""
    folder = home()
    if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
        raise InvalidInput(
            "invalid_input", f"DINGBUS_HOME must be a folder, and a file is in the way of {folder}."
        )
    return folder


def host() -> str:
    """This host's name on the bus."""
    unfit = "This machine's name will not do, so set DINGBUS_HOST"
    return fixed_host() or checked(unfit, check_name, socket.gethostname()).lower()


def fixed_host() -> str | None:
    """The name that holds whatever the machine is called today, if there is one yet."""
    if name := os.environ.get("DINGBUS_HOST"):
        return checked("DINGBUS_HOST", check_name, name).lower()
    path = _host_file()
    try:
        name = path.read_text("utf-8-sig", "replace").strip()
    except OSError:  # A client that is given a URL needs no home.
        return None
    return checked(str(path), check_name, name).lower() if name else None


def name_new_home() -> None:
    """Keep today's name, since a laptop's changes with its network and a container's at will.

    A home that is in use may have had another. That is for `host_name.keep` to find out.
    """
    is_in_use = any(os.path.lexists(home() / each) for each in ("redis", "up.lock"))
    if not is_in_use and not fixed_host():
        keep_host(host())


def keep_host(name: str) -> None:
    """A home that cannot be written to goes on under the machine's name."""
    path = _host_file()
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_text(f"{name}\n")
        draft.replace(path)


def _host_file() -> Path:
    """One for each machine, so that two which share a home, or a copy of it, stay two hosts."""
    try:
        machine = _MACHINE_ID.read_bytes().strip()
    except OSError:
        machine = b""
    # The id itself is confidential.
    return home() / (f"host.{zlib.crc32(machine):08x}" if machine else "host")


def url_origin() -> str:
    return "DINGBUS_URL" if os.environ.get("DINGBUS_URL", "").strip() else str(home() / "url")


def url() -> str | None:
    """The configured Redis, or None for the private one."""
    if from_environment := os.environ.get("DINGBUS_URL", "").strip():
        return from_environment
    return kept_url()


def kept_url() -> str | None:
    path = usable_home() / "url"
    try:
        return path.read_text("utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(
            "invalid_url", f"Cannot read {path}: {error}. It should hold one Redis URL, as UTF-8."
        ) from None


def name_of_file(path: Path) -> str:
    """What the bus calls a file of declarations. The same path on another host may be another."""
    return f"{host()}:{path.parent.resolve() / path.name}"
