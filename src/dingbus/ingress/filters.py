"""Whether a payload is one that a rule's `filter` asks for."""

from typing import Any

from dingbus.errors import InvalidInput
from dingbus.ingress.providers.forms import File, Form
from dingbus.model import documents
from dingbus.model.text import shorten


def is_subset(wanted: Any, found: Any, in_doubt: bool = False) -> bool:
    """Tables match key by key, and the rest is equal. `in_doubt` answers where there is no telling.

    A list asks a list for all of its items, and a single value for any of them.
    """
    if isinstance(wanted, dict):
        return _has_all(wanted, found, in_doubt)
    if isinstance(wanted, list) and isinstance(found, list):
        return all(any(is_subset(value, item, in_doubt) for item in found) for value in wanted)
    if isinstance(wanted, list):
        return any(is_subset(value, found, in_doubt) for value in wanted)
    if isinstance(found, File):
        return in_doubt
    if isinstance(found, documents.Number):
        found = float(found)
    return bool(wanted == found) and isinstance(wanted, bool) == isinstance(found, bool)


def failing_key(wanted: dict[str, Any], found: Any) -> tuple[str, Any, str]:
    """For a filter that does not match: its first key that fails, its value, and what is there."""
    table = found if isinstance(found, dict) else {}
    key = next((key for key in wanted if not is_subset({key: wanted[key]}, found)), "")
    if key not in table:
        return key, wanted[key], "missing" if isinstance(found, dict) else "not found"
    if wanted[key] and isinstance(wanted[key], dict) and isinstance(table[key], dict):
        inner, value, there = failing_key(wanted[key], table[key])
        return f"{key}.{inner}", value, there
    return key, wanted[key], shorten(documents.as_json(table[key]).decode(), 80)


def _has_all(wanted: dict[str, Any], found: Any, in_doubt: bool) -> bool:
    if isinstance(found, str) and found.lstrip().startswith(("{", "[")):
        try:
            found = documents.parse(found.encode())
        except InvalidInput:
            return in_doubt
    tables = found if in_doubt and isinstance(found, list) else [found]
    return any(
        all(_has(table, key, value, in_doubt) for key, value in wanted.items())
        for table in tables
        if isinstance(table, dict)
    )


def _has(table: dict[str, Any], key: str, wanted: Any, in_doubt: bool) -> bool:
    values = [table[key]] if key in table else []
    if in_doubt and isinstance(table, Form):
        values += [value for name, value in table.other_readings if name == key]
    if not values:
        return in_doubt and isinstance(table, File)
    return any(is_subset(wanted, value, in_doubt) for value in values)
