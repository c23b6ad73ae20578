"""What differs between two declarations of one recipient or source."""

from typing import Any

from dingbus.model.recipient import Recipient
from dingbus.model.source import Source

Differences = dict[str, dict[str, Any]]


def differences(before: Recipient | Source, after: Recipient | Source) -> Differences:
    """`{option: {"from": …, "to": …}}`, with values as they may be shown."""
    old, new = before.to_json(), after.to_json()
    return {
        key: {"from": old[key], "to": new[key]}
        for key in type(after).model_fields
        if key not in ("declared_in", "since") and getattr(before, key) != getattr(after, key)
    }
