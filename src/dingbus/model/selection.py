"""Which messages are meant: the filters that `ls` and `replay` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict

from dingbus.errors import InvalidInput
from dingbus.model.names import check_identifier
from dingbus.model.times import Duration, parse_moment
from dingbus.model.validation import checked

OPEN_FOLDERS = ("held", "unread", "read")
KEPT_FOLDERS = (*OPEN_FOLDERS, "archived")
ALL_FOLDERS = ("scheduled", *KEPT_FOLDERS, "gone")


class Filters(TypedDict, total=False):
    """As users give them. A message must pass every one."""

    unread: bool
    scheduled: bool
    archive: bool
    all: bool
    failed: bool
    source: str | None
    event_id: str | None
    group: str | None
    since: Duration | datetime | None
    until: Duration | datetime | None
    grep: str | None
    limit: int | None


@dataclass(frozen=True)
class Selection:
    """Filters that have been checked. `since` and `until` are instants, or seconds ago."""

    folders: Sequence[str]
    failed: bool = False
    source: str | None = None
    event_id: str | None = None
    group: str | None = None
    since: float | datetime | None = None
    until: float | datetime | None = None
    grep: str | None = None
    limit: int | None = None


def select(filters: Filters, usual_folders: Sequence[str] = OPEN_FOLDERS) -> Selection:
    if unknown := filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if (filters.get("limit") or 0) < 0:
        raise InvalidInput("invalid_input", "limit: must not be negative.")
    given = {
        key: checked(key, rule, value)
        for key, rule in _RULES.items()
        if (value := filters.get(key)) is not None
    }
    failed = bool(filters.get("failed"))
    # A failed result archives its message.
    folders = _chosen_folders(filters) or (KEPT_FOLDERS if failed else usual_folders)
    return Selection(folders, failed, limit=filters.get("limit"), **given)


def _chosen_folders(filters: Filters) -> Sequence[str]:
    chosen = [folders for flag, folders in _FOLDERS.items() if filters.get(flag)]
    if len(chosen) > 1:
        raise InvalidInput("invalid_input", "Choose one of unread, scheduled, archive and all.")
    return chosen[0] if chosen else ()


def _check_text(text: str) -> str:
    if not text:
        raise ValueError("must not be empty; if it comes from a variable, check that it is set")
    return text


_FOLDERS: dict[str, Sequence[str]] = {
    "unread": ["unread"], "scheduled": ["scheduled"], "archive": ["archived"], "all": ALL_FOLDERS,
}  # fmt: skip
_RULES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["source", "event_id", "group"], check_identifier),
    **dict.fromkeys(["since", "until"], parse_moment),
    "grep": _check_text,
}
