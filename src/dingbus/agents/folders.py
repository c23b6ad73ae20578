"""Whose folder a Claude Code session is in.

A session in a subfolder or a git worktree also runs the hooks of the main checkout. Nothing tells a
hook which file it came from, so it looks at the files.
"""

from collections.abc import Callable
from pathlib import Path

from dingbus.agents import hook_file

SETTINGS = Path(".claude", "settings.local.json")


def belongs_to(name: str, folder: Path, declared_folder: Callable[[], str | None]) -> bool:
    """Whether a session that was started in `folder`, and runs this recipient's hooks, is its."""

    def is_connected(place: Path) -> bool:
        return hook_file.mentions(place / SETTINGS, name)

    if any(map(is_connected, [*folder.parents, *_in_main_checkout(folder)])):
        # It may hold a mere copy of the settings. Only `connect` tells the bus.
        return is_connected(folder) and declared_folder() == str(folder)
    # Hooks that are in none of these files were put elsewhere by hand, and are meant to run.
    return True


def _in_main_checkout(folder: Path) -> list[Path]:
    """For a folder in a linked worktree: the main checkout, and the same folder within it."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    try:
        own = root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text("utf-8").strip()).resolve()
    except OSError:  # No repository, the main checkout itself, or a submodule.
        return []
    main = common.parent if common.name == ".git" else common
    return [main, main / folder.relative_to(root)]
