"""pi's extension: a copy of pi_extension.ts that names one recipient's hook.

It is a copy, and imports nothing of ours, so that pi still starts once dingbus has moved or gone.
"""

import json
from pathlib import Path

from dingbus import files
from dingbus.agents import hook_file
from dingbus.errors import InvalidInput

FILE = Path(".pi", "extensions", "dingbus.ts")


def text(command: str) -> str:
    template = Path(__file__).with_suffix(".ts").read_text("utf-8")
    return template.replace('const HOOK = "";', f"const HOOK = {json.dumps(command)};")


def owners(path: Path) -> set[str]:
    """The recipient whose extension is there, if any. A file of the user's own is refused."""
    names = hook_file.mentioned_in(path)
    if not names and path.exists():
        raise InvalidInput(
            "invalid_settings",
            f"{path} was left as it is, because dingbus did not write it. Rename it and try again.",
        )
    return names


def install(path: Path, command: str) -> bool:
    """Says whether the file changed."""
    wanted = text(command).encode()
    if path.exists() and path.read_bytes() == wanted:
        return False
    path = path.resolve()  # Dotfiles are often links.
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        files.write_durably(path, wanted, scratch=path.with_suffix(".draft"))
    return True


def remove(path: Path, name: str) -> bool:
    """Says whether the recipient's extension was there."""
    is_there = hook_file.mentions(path, name)
    if is_there:
        path.unlink()
    return is_there
