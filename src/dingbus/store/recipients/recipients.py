"""Declaring recipients and changing their status."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from dingbus import settings
from dingbus.errors import InvalidInput, Refused
from dingbus.model.names import POSTMASTER, name_key
from dingbus.model.recipient import Recipient
from dingbus.store import keys
from dingbus.store.backend import server
from dingbus.store.backend.steps import Steps, clock, command, operation, script
from dingbus.store.recipients import directory

# Stored beside the declaration, for the scripts.
_DERIVED = ("transport", "coalesced", "retired_at")


@lru_cache(maxsize=4096)
def parse(stored: bytes) -> Recipient:
    # Not validated again: a path or a rule may read differently on this host or in this version.
    fields = {key: value for key, value in json.loads(stored).items() if key not in _DERIVED}
    return Recipient.model_construct(**{**fields, "allow": tuple(fields.get("allow", ()))})


@operation
def find(name: str) -> Steps[Recipient | None]:
    return (yield from _read(name))[1]


@operation
def get(name: str) -> Steps[Recipient]:
    if (found := (yield from find.steps(name))) is None:
        raise (yield from directory.unknown.steps(name))
    return found


@operation
def declared() -> Steps[list[Recipient]]:
    """All that users declared, retired ones too, by name."""
    return sorted(map(parse, (yield from directory.all_stored())), key=lambda each: each.key)


@operation
def page(cursor: int) -> Steps[tuple[int, list[Recipient]]]:
    """Some of those that users declared, and the next cursor, which is 0 after the last."""
    following, found = yield from command("HSCAN", keys.RECIPIENTS, cursor, "COUNT", keys.PAGE)
    return int(following), list(map(parse, found[1::2]))


@operation
def add(
    name: str, options: Mapping[str, Any], *, declared_in: str | None = None
) -> Steps[tuple[Recipient | None, Recipient]]:
    """Create a recipient, or change the options given. Returns it as it was and as it is."""
    name_key(name)
    new = Recipient(name=name, host=settings.host())
    if "host" in options and not options["host"]:
        options = {**options, "host": new.host}
    if (yield from server.is_missing.steps()):
        new.changed(options)  # A mistake should not leave a new bus behind.
    yield from server.prepare.steps()

    def apply(current: Recipient | None) -> Recipient:
        if current and current.status == "retired":
            raise _restore_first(current)
        changed = (current or new).changed(options)
        return changed.model_copy(update={"declared_in": declared_in or changed.declared_in})

    return (yield from _update(name, apply))


@operation
def set_status(name: str, status: str) -> Steps[Recipient]:
    """Pause or resume."""

    def apply(current: Recipient) -> Recipient:
        if current.status == "retired":
            raise _restore_first(current)
        return current.model_copy(update={"status": status})

    return _update_existing(name, apply)


@operation
def retire(name: str, successor: str | None = None) -> Steps[Recipient]:
    """Close the gate. A sweep then passes on the waiting messages."""
    if name_key(name) == POSTMASTER:
        raise InvalidInput("invalid_input", "postmaster takes the alerts, so it cannot retire.")

    def apply(current: Recipient) -> Recipient:
        if current.status == "retired" and successor is None:
            return current
        return current.model_copy(update={"status": "retired", "successor": successor})

    return _update_existing(name, apply)


@operation
def restore(name: str) -> Steps[Recipient]:
    def apply(current: Recipient) -> Recipient:
        if current.status != "retired":
            return current
        return current.model_copy(update={"status": "active", "successor": None})

    return _update_existing(name, apply)


def _check_successor(retiring: Recipient, successor: str) -> Steps[str]:
    if ((yield from directory.successor_of(successor)) or successor).lower() == retiring.key:
        raise Refused(
            "successor_cycle",
            f"{successor} leads back to {retiring.name}: successors cannot form a cycle. "
            "Choose another live recipient.",
        )
    return (yield from directory.require_live.steps(successor))


def _restore_first(recipient: Recipient) -> Refused:
    successor = f" Its successor is {recipient.successor}." if recipient.successor else ""
    return Refused(
        "recipient_retired",
        f"{recipient.name} is retired.{successor} "
        f"Run `dingbus recipient restore {recipient.name}` first.",
        recipient=recipient.name,
        successor=recipient.successor,
    )


def _read(name: str) -> Steps[tuple[bytes, Recipient | None]]:
    stored = yield from directory.stored(name)
    if stored:
        return stored, parse(stored)
    is_built_in = name.lower() == POSTMASTER
    return b"", Recipient(name=POSTMASTER, host=settings.host()) if is_built_in else None


def _update_existing(name: str, apply: Callable[[Recipient], Recipient]) -> Steps[Recipient]:
    found = yield from get.steps(name)  # A recipient is never deleted.
    return (yield from _update(name, lambda current: apply(current or found)))[1]


def _update(
    name: str, apply: Callable[[Recipient | None], Recipient]
) -> Steps[tuple[Recipient | None, Recipient]]:
    while True:
        stored, before = yield from _read(name)
        after = apply(before)
        if after is not before and after.successor is not None:
            successor = yield from _check_successor(after, after.successor)
            after = after.model_copy(update={"successor": successor})
        if stored and before and after.model_dump() == before.model_dump():
            return before, after
        changed = yield from stored_form.steps(after)
        if (yield from script("recipients/save", after.key, stored, changed)) == b"saved":
            return before, after


@operation
def stored_form(recipient: Recipient) -> Steps[str]:
    fields = {
        **recipient.model_dump(mode="json"),
        "transport": recipient.transport,
        "coalesced": recipient.coalesced,
        "retired_at": recipient.status == "retired" and (yield from clock()),
    }
    # In Lua, a null and an empty list are both true.
    kept = {
        key: value
        for key, value in fields.items()
        if value is not None and value is not False and value != []
    }
    return json.dumps(kept, separators=(",", ":"))
