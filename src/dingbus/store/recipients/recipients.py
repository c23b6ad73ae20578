"""Declaring recipients and changing their status."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from dingbus import settings
from dingbus.errors import InvalidInput, Refused
from dingbus.model.names import POSTMASTER, name_key
from dingbus.model.recipient import Recipient
from dingbus.store.backend import server
from dingbus.store.backend.store import Store
from dingbus.store.recipients.directory import Directory, all_declarations

# Stored beside the declaration, for the scripts.
_DERIVED = ("transport", "coalesced", "retired_at")


@lru_cache(maxsize=4096)
def parse(stored: bytes) -> Recipient:
    # Not validated again: a path or a rule may read differently on this host or in this version.
    fields = {key: value for key, value in json.loads(stored).items() if key not in _DERIVED}
    return Recipient.model_construct(**{**fields, "allow": tuple(fields.get("allow", ()))})


def find(store: Store, name: str) -> Recipient | None:
    return _read(store, name)[1]


def get(store: Store, name: str) -> Recipient:
    if (found := find(store, name)) is None:
        raise Directory(store).unknown(name)
    return found


def declared(store: Store) -> list[Recipient]:
    """All that users declared, retired ones too, by name."""
    return sorted(map(parse, all_declarations(store)), key=lambda each: each.key)


def add(
    store: Store, name: str, options: Mapping[str, Any], *, declared_in: str | None = None
) -> tuple[Recipient | None, Recipient]:
    """Create a recipient, or change the options given. Returns it as it was and as it is."""
    name_key(name)
    new = Recipient(name=name, host=settings.host())
    if "host" in options and not options["host"]:
        options = {**options, "host": new.host}
    if store.private and not store.private.folder.exists():
        new.changed(options)  # A mistake should not leave a new bus behind.
    server.prepare(store)

    def apply(current: Recipient | None) -> Recipient:
        if current and current.status == "retired":
            raise _restore_first(current)
        changed = (current or new).changed(options)
        return changed.model_copy(update={"declared_in": declared_in or changed.declared_in})

    return _update(store, name, apply)


def set_status(store: Store, name: str, status: str) -> Recipient:
    """Pause or resume."""

    def apply(current: Recipient) -> Recipient:
        if current.status == "retired":
            raise _restore_first(current)
        return current.model_copy(update={"status": status})

    return _update_existing(store, name, apply)


def retire(store: Store, name: str, successor: str | None = None) -> Recipient:
    """Close the gate. A sweep then passes on the waiting messages."""
    if name_key(name) == POSTMASTER:
        raise InvalidInput("invalid_input", "postmaster takes the alerts, so it cannot retire.")

    def apply(current: Recipient) -> Recipient:
        checked_name = None if successor is None else _check_successor(store, current, successor)
        if current.status == "retired" and not checked_name:
            return current
        return current.model_copy(update={"status": "retired", "successor": checked_name})

    return _update_existing(store, name, apply)


def restore(store: Store, name: str) -> Recipient:
    def apply(current: Recipient) -> Recipient:
        if current.status != "retired":
            return current
        return current.model_copy(update={"status": "active", "successor": None})

    return _update_existing(store, name, apply)


def _check_successor(store: Store, retiring: Recipient, successor: str) -> str:
    directory = Directory(store)
    if (directory.successor_of(successor) or successor).lower() == retiring.key:
        raise Refused(
            "successor_cycle",
            f"{successor} leads back to {retiring.name}: successors cannot form a cycle. "
            "Choose another live recipient.",
        )
    return directory.require_live(successor)


def _restore_first(recipient: Recipient) -> Refused:
    successor = f" Its successor is {recipient.successor}." if recipient.successor else ""
    return Refused(
        "recipient_retired",
        f"{recipient.name} is retired.{successor} "
        f"Run `dingbus recipient restore {recipient.name}` first.",
        recipient=recipient.name,
        successor=recipient.successor,
    )


def _read(store: Store, name: str) -> tuple[bytes, Recipient | None]:
    stored = store.run("recipients/get", name_key(name))
    if stored:
        return stored, parse(stored)
    is_built_in = name.lower() == POSTMASTER
    return b"", Recipient(name=POSTMASTER, host=settings.host()) if is_built_in else None


def _update_existing(store: Store, name: str, apply: Callable[[Recipient], Recipient]) -> Recipient:
    return _update(store, name, lambda current: apply(current or get(store, name)))[1]


def _update(
    store: Store, name: str, apply: Callable[[Recipient | None], Recipient]
) -> tuple[Recipient | None, Recipient]:
    while True:
        stored, before = _read(store, name)
        after = apply(before)
        if stored and before and after.model_dump() == before.model_dump():
            return before, after
        if store.run("recipients/save", after.key, stored, stored_form(store, after)) == b"saved":
            return before, after


def stored_form(store: Store, recipient: Recipient) -> str:
    fields = {
        **recipient.model_dump(mode="json"),
        "transport": recipient.transport,
        "coalesced": recipient.coalesced,
        "retired_at": recipient.status == "retired" and store.now(),
    }
    # In Lua, a null and an empty list are both true.
    kept = {
        key: value
        for key, value in fields.items()
        if value is not None and value is not False and value != []
    }
    return json.dumps(kept, separators=(",", ":"))
