"""The roles' logs: one line per fact, as text or JSON."""

import json
import logging
import os
from datetime import UTC, datetime
from typing import Any

from dingbus.model.text import safe_line
from dingbus.model.times import format_time

FORMAT_VARIABLE = "DINGBUS_LOG_FORMAT"

_logger = logging.getLogger("dingbus")


def info(fact: str, **fields: Any) -> None:
    _log(logging.INFO, fact, fields)


def warning(fact: str, **fields: Any) -> None:
    _log(logging.WARNING, fact, fields)


def _log(level: int, fact: str, fields: dict[str, Any]) -> None:
    # Not `_logger.log`, whose search for the caller's frame costs more than a quick DING.
    if _logger.isEnabledFor(level):
        extra = {"fields": fields}
        _logger.handle(_logger.makeRecord("dingbus", level, "", 0, fact, (), None, extra=extra))


def configure() -> None:
    """Send this process's log, and its libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(as_json=os.environ.get(FORMAT_VARIABLE, "").lower() == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(logging.INFO)


class Outage:
    """Logs when a lasting trouble begins and ends, not each retry in between."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._cause: str | None = None

    def seen(self, error: Exception) -> None:
        cause = getattr(error, "code", type(error).__name__)
        if cause != self._cause:
            warning(f"{self._activity} interrupted", error=str(error))
        self._cause = cause

    def over(self) -> None:
        if self._cause is not None:
            info(f"{self._activity} resumed")
        self._cause = None


class _OneLine(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = format_time(datetime.fromtimestamp(record.created, UTC))
        level, fact = record.levelname.lower(), record.getMessage()
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info and record.exc_info[1]:
            fields["error"] = repr(record.exc_info[1])
        if self._as_json:
            return json.dumps({"time": time, "level": level, "fact": fact, **fields}, default=str)
        pairs = (f"{key}={_quoted(str(value))}" for key, value in fields.items())
        return safe_line(" ".join([time, level, fact, *pairs]))


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False) if not value or " " in value else value
