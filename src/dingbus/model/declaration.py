"""What differs between two declarations of one recipient, source or expectation."""

from typing import Any

from dingbus.model.expectation import Declared
from dingbus.model.recipient import Recipient
from dingbus.model.source import Source

Declaration = Recipient | Source | Declared
Differences = dict[str, dict[str, Any]]


def differences(before: Declaration, after: Declaration) -> Differences:
    """`{option: {"from": …, "to": …}}`, with values as they may be shown."""
    old, new = before.to_json(), after.to_json()
    return {
        key: {"from": old[key], "to": new[key]}
        for key in type(before).model_fields
        if key not in ("declared_in", "since") and getattr(before, key) != getattr(after, key)
    }
