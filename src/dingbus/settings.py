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


def host() -> str:
    name = os.environ.get("DINGBUS_HOST") or socket.gethostname()
    return checked("DINGBUS_HOST", check_name, name).lower()


def url() -> str | None:
    """The configured Redis, or None for the private one."""
    if from_environment := os.environ.get("DINGBUS_URL", "").strip():
        return from_environment
    path = home() / "url"
    try:
        return path.read_text("utf-8-sig").strip() or None
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(
            "invalid_url", f"Cannot read {path}: {error}. It should hold one Redis URL, as UTF-8."
        ) from None
