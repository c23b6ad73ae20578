"""How a hook finds the bus whatever its environment, with no password in the agent's settings."""

import os
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

from dingbus import settings
from dingbus.errors import InvalidInput
from dingbus.model.names import name_key
from dingbus.store.backend.store import Store

# -P: a project's own `redis.py` must not stand in for the library.
PROGRAM = (sys.executable, "-P", "-m", "dingbus")


def check() -> None:
    """Refuse a client's URL that no hook could use."""
    if url := os.environ.get("DINGBUS_CLIENT_URL", "").strip():
        Store.named_in("DINGBUS_CLIENT_URL", url)


def remember(name: str) -> None:
    """Keep the URL that this process was given, the client's if it has that too."""
    path = _file_of(name)
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(0o600)
    path.write_text(os.environ.get("DINGBUS_CLIENT_URL") or os.environ.get("DINGBUS_URL", ""))


def forget(name: str) -> None:
    _file_of(name).unlink(missing_ok=True)


def adopt(name: str, home: str | None) -> list[str]:
    """Point this process at the recipient's bus. Returns the same as a shell's assignments."""
    words = []
    if home and Path(home) != settings.home():
        os.environ["DINGBUS_HOME"] = home
        words.append(f"DINGBUS_HOME={shlex.quote(home)}")
    path = _file_of(name)
    if path.exists() and (url := _mended_url_in(path)) != os.environ.get("DINGBUS_URL", ""):
        os.environ["DINGBUS_URL"] = url
        words.append(f'DINGBUS_URL="$(cat {shlex.quote(str(path))})"')
    return words


def command(assignments: list[str]) -> str:
    """What the agent types in place of `dingbus`."""
    from shutil import which  # Slow to import, and most hooks have nothing to say.

    return " ".join([*assignments, "dingbus" if which("dingbus") else shlex.join(PROGRAM)])


def _mended_url_in(path: Path) -> str:
    """An earlier `connect` took endings like /db1. Its hooks stay with the database they used."""
    try:
        if url := path.read_text():
            Store(url.strip())
    except InvalidInput as refusal:
        if "database" in refusal.details:
            parts = urlsplit(url)
            place = parts.netloc + (parts.path if parts.scheme == "unix" else "")
            options = [each for each in parts.query.split("&") if each and each[:3] != "db="]
            options.append(f"db={refusal.details['database']}")
            url = f"{parts.scheme}://{place}?{'&'.join(options)}"
            draft = path.with_suffix(f".{os.getpid()}")  # Other hooks are reading it now.
            draft.touch(0o600)
            draft.write_text(url)
            draft.replace(path)
    return url


def _file_of(name: str) -> Path:
    return settings.home() / "agents" / f"{name_key(name)}.url"
