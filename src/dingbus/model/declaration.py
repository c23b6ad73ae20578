"""Showing a recipient's, source's or expectation's options, and what differs between two."""

import json
from typing import Any

from dingbus.model.expectation import Declared
from dingbus.model.recipient import Recipient
from dingbus.model.source import Source
from dingbus.model.times import format_duration

Declaration = Recipient | Source | Declared
Differences = dict[str, dict[str, Any]]

# The options that JSON gives in seconds.
DURATIONS = {
    "alert_after", "debounce", "delay", "every", "expires", "grace", "mail_repeat_gap", "max_delay",
    "remind_after", "retain", "timeout",
}  # fmt: skip


def as_typed(key: str, value: Any) -> Any:
    return format_duration(value) if key in DURATIONS and isinstance(value, int | float) else value


def as_in_toml(key: str, value: Any) -> str:
    return json.dumps(as_typed(key, value), ensure_ascii=False)


def differences(before: Declaration, after: Declaration) -> Differences:
    """`{option: {"from": …, "to": …}}`, with values as they may be shown."""
    old, new = before.to_json(), after.to_json()
    return {
        key: {"from": old[key], "to": new[key]}
        for key in type(before).model_fields
        if key not in ("declared_in", "since") and getattr(before, key) != getattr(after, key)
    }
