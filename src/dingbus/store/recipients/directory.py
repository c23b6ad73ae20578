"""Who is on the bus, for the paths that must start quickly and so load no pydantic model."""

import json
from typing import Any

from dingbus.errors import Refused
from dingbus.model.names import POSTMASTER, did_you_mean, name_key, nearest
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, command, operation, script, whole_hash

Declaration = dict[str, Any]

_MOST_NAMES_AT_ONCE, _MOST_READ = 50_000, 100


def stored(name: str) -> Steps[bytes | None]:
    return script("recipients/get", name_key(name))


def all_stored() -> Steps[list[bytes]]:
    yield from stored(POSTMASTER)  # A script, because only those check the store's format.
    return list((yield from whole_hash(keys.RECIPIENTS)).values())


@operation
def everyone() -> Steps[list[Declaration]]:
    return list(map(json.loads, (yield from all_stored())))


@operation
def find(name: str) -> Steps[Declaration | None]:
    found = (yield from stored(name)) or (name.lower() == POSTMASTER and keys.BUILT_IN_POSTMASTER)
    return json.loads(found) if found else None


@operation
def is_live(name: str) -> Steps[bool]:
    found = yield from find.steps(name)
    return found is not None and found["status"] != "retired"


@operation
def require(name: str) -> Steps[Declaration]:
    if (found := (yield from find.steps(name))) is None:
        raise (yield from unknown.steps(name))
    return found


@operation
def require_live(name: str) -> Steps[str]:
    """The name as it was declared."""
    found = yield from require.steps(name)
    if found["status"] == "retired":
        raise (yield from retired.steps(name))
    return str(found["name"])


def successor_of(name: str) -> Steps[str | None]:
    """The live recipient at the end of a retired one's chain of successors."""
    seen = set()
    while (found := (yield from find.steps(name))) and found.get("successor") and name not in seen:
        seen.add(name)
        name = found["successor"]
    return name if seen and found and found["status"] != "retired" else None


@operation
def unknown(name: str) -> Steps[Refused]:
    """Only the names that come close have their declarations read."""
    is_few = (yield from command("HLEN", keys.RECIPIENTS)) <= _MOST_NAMES_AT_ONCE
    names = (yield from command("HKEYS", keys.RECIPIENTS)) if is_few else []
    close = nearest(name, map(bytes.decode, names), _MOST_READ)
    found = (yield from command("HMGET", keys.RECIPIENTS, *close)) if close else []
    live = [each for each in map(json.loads, filter(None, found)) if each["status"] != "retired"]
    return unknown_but_near(name, [each["name"] for each in live[:3]])


def unknown_but_near(name: str, near: list[str]) -> Refused:
    fix = did_you_mean(near, f"See `dingbus recipient ls`, or run `dingbus recipient add {name}`.")
    return Refused(
        "unknown_recipient",
        f"There is no recipient {name}. {fix}",
        recipient=name,
        suggestions=near,
    )


@operation
def retired(name: str) -> Steps[Refused]:
    successor = yield from successor_of(name)
    fix = (
        f"Its successor is {successor}."
        if successor
        else f"`dingbus recipient restore {name}` brings it back."
    )
    return Refused(
        "recipient_retired", f"{name} is retired. {fix}", recipient=name, successor=successor
    )
