"""Loads the Lua scripts, in which `K.NAME` is a constant of keys.py.

`--include name` pastes `lua/name.lua` once, and `--include subject/name` that subject's file. After
`--without name`, nothing pastes it. Of the locals below `--export a, b`, only those named can be
used outside their file, and only they count towards the 200 that Lua allows a script.
"""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dingbus.store import keys

_FOLDER = Path(__file__).parent.parent
# Each begins with plain text and then looks back. With `\b` or `^` first, it is 30 times as slow.
_CONSTANT = r"K(?<!\wK)\.([A-Z0-9_]+)"
_DIRECTIVE = r"(?m)--(?<=^--)(include|without) ([\w/]+)$"
_EXPORT = r"(?ms)--(?<=^--)export ([\w, ]+)$(.*)"
_SCOPE = r"local \1 = (function()\2return \1 end)()"


class Script(NamedTuple):
    text: str
    sha: str


@cache
def load(name: str, *, flags: bool = True) -> Script:
    """`flags=False` drops the `#!lua` line, which fakeredis rejects."""
    text = _with_includes(_FOLDER / f"{name}.lua", set())
    text = re.sub(_CONSTANT, lambda match: _literal(getattr(keys, match[1])), text)
    if not flags:
        text = re.sub(r"\A#!.*", "", text)
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {each!r}" for name, each in value.items()) + "}"
    return repr(value)


def _with_includes(path: Path, included: set[str]) -> str:
    def paste(match: re.Match[str]) -> str:
        directive, name = match.groups()
        is_wanted = directive == "include" and name not in included
        included.add(name)
        file = f"{name}.lua" if "/" in name else f"lua/{name}.lua"
        return _with_includes(_FOLDER / file, included) if is_wanted else ""

    return re.sub(_DIRECTIVE, paste, re.sub(_EXPORT, _SCOPE, path.read_text("utf-8")))
