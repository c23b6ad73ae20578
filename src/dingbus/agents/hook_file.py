"""An agent's JSON settings file, of which only our own hooks are ever changed."""

import copy
import json
import os
import re
from pathlib import Path
from typing import Any

from dingbus import files
from dingbus.errors import InvalidInput

Hooks = dict[str, list[dict[str, Any]]]  # Groups of hooks, by event.

_OUR_CALL = r' -m dingbus hook \w+ --as (?P<name>[^\s"]+)'
_OURS = re.compile(_OUR_CALL + r".*?(?: --dir (?P<folder>.*))?$")
_VACANT_GROUP: dict[str, Any] = {"hooks": []}
_VACANT_HOOK = {"type": "command", "command": "true # Keeps the place of a removed dingbus hook."}


def read(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_text("utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise _unusable(path, "it is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise _unusable(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict):
        raise _unusable(path, "it is not a JSON object")
    events = document.get("hooks") or {}
    if not isinstance(events, dict) or not all(isinstance(each, list) for each in events.values()):
        raise _unusable(path, 'its "hooks" should be an object with a list for each event')
    return document


def owners(hooks: Hooks) -> set[tuple[str, str | None]]:
    """The recipient of each of our hooks, and the folder that it is limited to."""
    groups = (group for listed in hooks.values() for group in listed)
    found = (_OURS.search(_command(hook)) for group in groups for hook in _hooks_in(group))
    return {(each["name"], each["folder"]) for each in found if each}


def mentions(path: Path, name: str) -> bool:
    """Whether the file has hooks of the recipient, even if an edit has since broken its JSON."""
    return name.lower() in mentioned_in(path)


def mentioned_in(path: Path) -> set[str]:
    try:
        text = path.read_text("utf-8", errors="replace")
    except OSError:
        return set()
    return set(map(str.lower, re.findall(_OUR_CALL, text)))


def replace(path: Path, name: str, wanted: Hooks, *, keeps_places: bool = False) -> bool:
    """Make `wanted` the only hooks of a recipient. Says whether the file changed.

    Codex trusts a hook by its position, so with `keeps_places` no other hook moves.
    """
    path = path.resolve()  # Dotfiles are often links.
    if not (wanted or path.exists()):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        before = read(path)
        after = _merged(copy.deepcopy(before), name, wanted, keeps_places)
        if after != before:
            _write(path, after)
        return after != before


def _merged(
    document: dict[str, Any], name: str, wanted: Hooks, keeps_places: bool
) -> dict[str, Any]:
    events: Hooks = document.get("hooks") or {}
    had_events = bool(events)
    for event in dict.fromkeys([*events, *wanted]):
        groups = events.get(event, [])
        hooks = [hook for group in wanted.get(event, []) for hook in group["hooks"]]
        if any(_has(group, name) for group in groups):
            events[event] = _exchanged(groups, name, hooks, keeps_places)
            if not events[event]:
                del events[event]
        elif hooks:
            is_vacancy = keeps_places and _VACANT_GROUP in groups
            place = groups.index(_VACANT_GROUP) if is_vacancy else len(groups)
            events[event] = [*groups[:place], {"hooks": hooks}, *groups[place + 1 :]]
    if events:
        document["hooks"] = events
    elif had_events:
        del document["hooks"]
    return document


def _exchanged(groups: list[Any], name: str, new: list[Any], keeps_places: bool) -> list[Any]:
    """The groups with `new` in place of the recipient's first hook, and without its others."""
    kept = []
    for group in groups:
        if not _has(group, name):
            kept.append(group)
            continue
        hooks = []
        for hook in group["hooks"]:
            if _belongs(hook, name):
                hooks += new or ([_VACANT_HOOK] if keeps_places else [])
                new = []
            else:
                hooks.append(hook)
        if _trimmed(hooks, _VACANT_HOOK):
            kept.append({**group, "hooks": hooks})
        elif keeps_places:
            kept.append(_VACANT_GROUP)
    return _trimmed(kept, _VACANT_GROUP) if keeps_places else kept


def _trimmed(places: list[Any], vacant: object) -> list[Any]:
    """A vacancy at the end keeps nobody's place."""
    while places and places[-1] == vacant:
        places.pop()
    return places


def _has(group: object, name: str) -> bool:
    return any(_belongs(hook, name) for hook in _hooks_in(group))


def _belongs(hook: object, name: str) -> bool:
    found = _OURS.search(_command(hook))
    return found is not None and found["name"].lower() == name.lower()


def _hooks_in(group: object) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _command(hook: object) -> str:
    return str(hook.get("command")) if isinstance(hook, dict) else ""


def _write(path: Path, document: dict[str, Any]) -> None:
    """In one step, since a running agent reads the file whenever it changes."""
    import shutil  # Slow to import, and a hook only reads.
    import tempfile

    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _unusable(path: Path, cause: str) -> InvalidInput:
    return InvalidInput(
        "invalid_settings", f"{path} was left as it is, because {cause}. Mend it and try again."
    )
