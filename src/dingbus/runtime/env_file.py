"""A file of `NAME=value` lines, for the secrets of a process that no shell starts."""

import io
import os
import re
from pathlib import Path

from dotenv.parser import parse_stream

from dingbus import files
from dingbus.errors import InvalidInput

_LARGEST_CHARACTERS = 2**20
# In the environment, so that a child which reads the file again knows them too.
_LOADED_NAMES = "DINGBUS_ENV_FILE_NAMES"


def read(path: Path) -> dict[str, str]:
    """Values are taken as written: a `$` in a password is no variable."""
    variables = {}
    for line in parse_stream(io.StringIO(_text_of(path))):
        if line.key is None and not line.error:
            continue
        if line.value is None or "\0" in line.value or not re.fullmatch(r"\w+", line.key or ""):
            text = line.original.string
            number = line.original.line + text[: -len(text.lstrip())].count("\n")
            # The line itself may hold a secret.
            raise _unusable(f"{path}, line {number}: write NAME=value, and close any quote.")
        variables[str(line.key)] = line.value
    return variables


def load(path: Path | None) -> None:
    """A variable that was taken out of the file since is unset: it may be a secret that leaked."""
    if not path:
        return
    variables = read(path)
    for name in set(os.environ.get(_LOADED_NAMES, "").split()) - variables.keys():
        os.environ.pop(name, None)
    variables[_LOADED_NAMES] = " ".join(variables)
    os.environb.update({name.encode(): each.encode() for name, each in variables.items()})


def _text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_CHARACTERS + 1)
    except OSError as error:
        raise _unusable(f"Cannot read --env-file {files.describe(error)}.") from None
    except UnicodeDecodeError:
        raise _unusable(f"{path} is not UTF-8. Save it as that.") from None
    if len(text) > _LARGEST_CHARACTERS:
        raise _unusable(f"{path} is over the limit of 1 MiB for a file of variables.")
    return text


def _unusable(message: str) -> InvalidInput:
    return InvalidInput("invalid_env_file", message)
