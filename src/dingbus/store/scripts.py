"""Loads the Lua scripts: `--include name` pastes `lua/lib/name.lua`, and `K.NAME` is a key."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dingbus.store import keys

_FOLDER = Path(__file__).with_name("lua")


class Script(NamedTuple):
    text: str
    sha: str


@cache
def load(name: str, *, flags: bool = True) -> Script:
    """`flags=False` drops the `#!lua` line, which fakeredis rejects."""
    text = _with_includes(_FOLDER / f"{name}.lua", set())
    text = re.sub(r"\bK\.([A-Z_]+)", lambda match: f"'{getattr(keys, match[1])}'", text)
    if not flags:
        text = re.sub(r"\A#!.*", "", text)
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


def _with_includes(path: Path, included: set[str]) -> str:
    def paste(match: re.Match[str]) -> str:
        if match[1] in included:
            return ""
        included.add(match[1])
        return _with_includes(_FOLDER / "lib" / f"{match[1]}.lua", included)

    return re.sub(r"^--include (\w+)$", paste, path.read_text("utf-8"), flags=re.MULTILINE)
