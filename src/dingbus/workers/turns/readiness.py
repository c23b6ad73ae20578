"""Whether a recipient's agent could be started here. Its host's worker tells `doctor`."""

import os
import re
import shlex
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from dingbus.model.recipient import RecipientOptions
from dingbus.runtime import programs
from dingbus.store.backend.store import Store
from dingbus.store.recipients import recipients
from dingbus.workers.turns.crashes import close_crashed_sessions

_RELATIVE_PATH = re.compile(r"(?<!\S)[\w-]*\.?[./][\w./-]+(?!\S)")
_MOST_REPORTED = 20


def cannot_start(recipient: RecipientOptions) -> str | None:
    if recipient.starts_agent and not os.path.isdir(str(recipient.dir)):  # noqa: PTH112 (no raise)
        return f"there is no folder {recipient.dir}"
    if recipient.acp and not find_spec("acp"):
        return "dingbus lacks its extra for this: pip install 'dingbus[acp]'"
    if recipient.acp:
        in_folder = partial(_in_folder, str(recipient.dir))
        return programs.cannot_start(_RELATIVE_PATH.sub(in_folder, recipient.acp))
    if recipient.codex or recipient.starts_agent:
        return programs.cannot_start([str(recipient.transport)])
    return None


def _in_folder(folder: str, word: re.Match[str]) -> str:
    """The command runs in its own folder, and this process in another."""
    path = os.path.join(folder, word[0])  # noqa: PTH118
    return shlex.quote(path) if os.path.exists(path) else word[0]  # noqa: PTH110


class Survey:
    """Looks at one page of the declarations at a time."""

    def __init__(self, store: Store, host: str) -> None:
        self._store, self._host = store, host
        self._cursor = 0
        self._causes: dict[str, str] = {}

    def look(self) -> None:
        self._cursor, page = recipients.page(self._store, self._cursor)
        causes = dict(self._causes)  # The heartbeat's thread reads the other.
        for each in page:
            causes.pop(each.name, None)
            is_served = each.host == self._host and each.status == "active"
            if is_served and (cause := cannot_start(each)):
                causes[each.name] = cause
            if is_served and each.codex and each.starts_agent:
                with suppress(ValueError):  # One unreadable record must not stop the survey.
                    close_crashed_sessions(self._store, each)
        self._causes = causes

    def report(self) -> dict[str, dict[str, str]]:
        first = dict(sorted(self._causes.items())[:_MOST_REPORTED])
        return {"cannot_start": first} if first else {}
