"""Why a user's command cannot start, where the system says only "No such file or directory"."""

import codecs
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, groupby
from pathlib import Path
from typing import NamedTuple, Self

from dingbus.model.text import decode

_NOT_STARTED = (126, 127)  # The exit statuses by which sh and env say so.
_CRLF = "has Windows (CRLF) line ends; save it with LF line ends"
_LONGEST_FIRST_LINE = 256

_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_JOINTS = ("|", "&&", ";")
_PREFIX = re.compile(r"exec|(?!PATH=)\w+=[^$`]*")
_UNKNOWN = re.compile(r"[][$`*?(){}<>;&|=]|^\d+$|^-")
_INTRICATE = re.compile(r"""[\n(`]|<<|\|\||[\\'"][|;&]""")
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|(ba|z)?sh|node|ruby|perl|php)")


class Place(NamedTuple):
    """The folder and the PATH in which a command is looked for. By default, this process's."""

    folder: str = ""
    path: str | None = None

    @classmethod
    def of(cls, folder: str | None, env: Mapping[str, str]) -> Self:
        return cls(folder or "", env.get("PATH"))

    def file(self, name: str) -> str:
        return os.path.join(self.folder, name)  # noqa: PTH118 (a Path would drop the ./)

    def which(self, program: str, mode: int = os.X_OK) -> str | None:
        return shutil.which(self.file(program) if "/" in program else program, mode, self.path)


HERE = Place()


def cannot_start(command: str | Sequence[str], place: Place = HERE) -> str | None:
    """What keeps it from starting there. It is not run."""
    if place.folder and not os.path.isdir(place.folder):  # noqa: PTH112
        return f"there is no folder {place.folder} to run it in"
    if not isinstance(command, str):
        return _fault_of(command[0], place, has_shell=False) or _missing_script(command, place)
    # Only as far as no expansion, redirection, built-in or new PATH decides what runs.
    is_first = True  # A later step may run elsewhere, or run what an earlier one made.
    for joint, group in groupby(_words(_HOME.sub("~", command)), _JOINTS.__contains__):
        words = list(dropwhile(_PREFIX.fullmatch, group))
        if joint or not words:
            is_first = is_first and words == ["|"]
            continue
        if _UNKNOWN.search(words[0]) or "".join(words[1:2]).startswith("("):
            break
        program = os.path.expanduser(words[0])  # noqa: PTH111 (it never raises)
        cause = (
            _fault_of(program, place, has_shell=True) if is_first or "/" not in program else None
        )
        if cause and not _is_built_in(program):
            return cause
        if is_first and (script := _missing_script(words, place)):
            return script
        if _INTRICATE.search(command) or (cause and program != "cd"):
            break
    return None


def damaged_script(command: str | Sequence[str], status: int, place: Place = HERE) -> str | None:
    """What is wrong with the `#!` line of any script that a failed command names."""
    arguments = [command] if isinstance(command, str) else command
    for word in (word for each in arguments for word in (each, *_words(each))):
        path = place.which(os.path.expanduser(word))  # noqa: PTH111
        damage = _damage(word, path, place) if path else None
        # An interpreter that does start stumbles over the CR, with a status of its own choice.
        if damage and (status in _NOT_STARTED or damage.endswith(_CRLF)):
            return damage
    return None


def _fault_of(program: str, place: Place, *, has_shell: bool) -> str | None:
    if path := place.which(program):
        if not has_shell and _lacks_interpreter(path):
            return f"{program} does not begin with #!; add a first line such as #!/bin/sh"
        return _damage(program, path, place)
    if "/" in program and os.path.isdir(place.file(program)):  # noqa: PTH112
        return f"{program} is a folder"
    is_file = os.path.isfile(place.file(program))  # noqa: PTH113 (it never raises)
    if is_file and "/" in program:
        return f"{program} is not executable; run chmod +x on it"
    if is_file:
        return f"{program} is not on PATH; for the one in this folder, write ./{program}"
    if not has_shell and re.search(r"\s|^~", program):
        return f"there is no program {program!r}; a shell line needs sh -c before it"
    return f"there is no program {program!r}" + ("" if "/" in program else " on PATH")


def _missing_script(words: Sequence[str], place: Place) -> str | None:
    is_named = len(words) > 1 and re.fullmatch(r"[\w/~.][\w/.-]*\.[a-z]+", words[1])
    if is_named and _INTERPRETER.fullmatch(words[0]):
        path = os.path.expanduser(words[1])  # noqa: PTH111
        if not (os.path.exists(place.file(path)) or place.which(path)):  # noqa: PTH110
            return f"there is no script {words[1]!r} for {words[0]}"
    return None


def _damage(program: str, path: str, place: Place) -> str | None:
    line = _first_line(path)
    if line.startswith(codecs.BOM_UTF8 + b"#!"):
        return f"{program} has a byte order mark before #!; save it without one, with LF line ends"
    if not line.startswith(b"#!"):
        return None
    if line.endswith(b"\r\n"):
        return f"{program} {_CRLF}"
    words = decode(line[2:]).split()
    is_looked_up = len(words) == 2 and words[0].endswith("/env") and not words[1].startswith("-")
    for interpreter in words[: 2 if is_looked_up else 1]:
        if not place.which(interpreter):
            return f"{program} asks for {interpreter} in its #! line, which is not installed"
    return None


def _lacks_interpreter(path: str) -> bool:
    line = _first_line(path).removeprefix(codecs.BOM_UTF8)
    return bool(line) and not line.startswith(b"#!") and decode(line.strip()).isprintable()


def _first_line(path: str) -> bytes:
    if os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), Path(path).open("rb") as file:
            return file.readline(_LONGEST_FIRST_LINE)
    return b""


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def _is_built_in(word: str) -> bool:
    asked = ["/bin/sh", "-c", 'command -v -- "$0"', word]
    answer = subprocess.run(asked, env={"PATH": os.devnull}, capture_output=True, check=False)
    return "/" not in word and answer.returncode == 0
