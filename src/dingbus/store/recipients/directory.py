"""Who is on the bus, for the paths that must start quickly and so load no pydantic model."""

import json
from functools import cached_property
from typing import Any

from dingbus.errors import Refused
from dingbus.model.names import POSTMASTER, name_key, nearest
from dingbus.store.backend.store import Store

# Suggesting compares a name with every recipient's, so a batch gets only so many.
_MOST_SUGGESTED_FOR = 10


def all_declarations(store: Store) -> list[bytes]:
    found: dict[bytes, bytes] = {}
    cursor = b"0"
    while True:
        cursor, page = store.run("recipients/list", cursor)
        found.update(zip(page[::2], page[1::2], strict=True))
        if cursor == b"0":
            return list(found.values())


class Directory:
    """A snapshot of the declarations, each read when first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._found: dict[str, dict[str, Any] | None] = {}
        self._suggestions: dict[str, list[str]] = {}

    @cached_property
    def everyone(self) -> list[dict[str, Any]]:
        return [json.loads(stored) for stored in all_declarations(self._store)]

    def find(self, name: str) -> dict[str, Any] | None:
        key = name_key(name)
        if key not in self._found:
            stored = self._store.run("recipients/get", key)
            built_in = {"name": POSTMASTER, "status": "active"} if key == POSTMASTER else None
            self._found[key] = json.loads(stored) if stored else built_in
        return self._found[key]

    def is_live(self, name: str) -> bool:
        found = self.find(name)
        return found is not None and found["status"] != "retired"

    def require_live(self, name: str) -> str:
        """The name as it was declared."""
        found = self.find(name)
        if found is None:
            raise self.unknown(name)
        if found["status"] == "retired":
            raise self.retired(name)
        return str(found["name"])

    def successor_of(self, name: str) -> str | None:
        """The live recipient at the end of a retired one's chain of successors."""
        seen = set()
        while (found := self.find(name)) and found.get("successor") and name not in seen:
            seen.add(name)
            name = found["successor"]
        return name if seen and self.is_live(name) else None

    def unknown(self, name: str) -> Refused:
        if name not in self._suggestions and len(self._suggestions) < _MOST_SUGGESTED_FOR:
            live = [each["name"] for each in self.everyone if each["status"] != "retired"]
            self._suggestions[name] = nearest(name, live)
        near = self._suggestions.get(name, [])
        fix = (
            f"Did you mean {' or '.join(near)}?"
            if near
            else f"See `dingbus recipient ls`, or run `dingbus recipient add {name}`."
        )
        return Refused(
            "unknown_recipient",
            f"There is no recipient {name}. {fix}",
            recipient=name,
            suggestions=near,
        )

    def retired(self, name: str) -> Refused:
        successor = self.successor_of(name)
        fix = (
            f"Its successor is {successor}."
            if successor
            else f"`dingbus recipient restore {name}` brings it back."
        )
        return Refused(
            "recipient_retired", f"{name} is retired. {fix}", recipient=name, successor=successor
        )
