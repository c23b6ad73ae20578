"""What the environment says about where this process stands."""

import os
import socket
from pathlib import Path

from dingbus.errors import InvalidInput
from dingbus.names import check_name
from dingbus.validation import checked

WEB_PASSWORD_VARIABLE = "DINGBUS_WEB_PASSWORD"


def home() -> Path:
    if folder := os.environ.get("DINGBUS_HOME"):
        return Path(os.path.expanduser(folder)).resolve()  # noqa: PTH111 (it never raises)
    from platformdirs import user_data_path  # Slow to import, and often not needed.

    return user_data_path("dingbus")


def usable_home() -> Path:
    """For those who cannot do without it. An `emit` that is given a URL can."""
    folder = home()
    if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
        raise InvalidInput(
            "invalid_input", f"DINGBUS_HOME must be a folder, and a file is in the way of {folder}."
        )
    return folder


def host() -> str:
    name = os.environ.get("DINGBUS_HOST") or socket.gethostname()
    return checked("DINGBUS_HOST", check_name, name).lower()


def url() -> str | None:
    """The configured Redis, or None for the private one."""
    if from_environment := os.environ.get("DINGBUS_URL", "").strip():
        return from_environment
    path = usable_home() / "url"
    try:
        return path.read_text("utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(
            "invalid_url", f"Cannot read {path}: {error}. It should hold one Redis URL, as UTF-8."
        ) from None
