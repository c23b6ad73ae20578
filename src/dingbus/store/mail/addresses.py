"""Who is there to write to, and whom a folder stands for."""

import os
from dataclasses import dataclass
from typing import Any

from dingbus.errors import Refused
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.gate.replies import word_warning
from dingbus.store.recipients import directory
from dingbus.store.stats import stats


@dataclass(frozen=True)
class Peer:
    """A recipient that is not retired. `absence` says why a DING to it would have to wait."""

    name: str
    host: str
    dir: str | None
    absence: str | None


@operation
def peers() -> Steps[list[Peer]]:
    return (yield from _peers_among((yield from directory.everyone.steps())))


def resolve(address: str) -> Steps[str]:
    """A name as it is, or the one recipient that is registered in a folder."""
    if "/" not in address and not address.startswith((".", "~")):
        return address
    folder = os.path.realpath(os.path.expanduser(address.replace("\0", "")))  # noqa: PTH111
    everyone = yield from directory.everyone.steps()
    registered = [each for each in everyone if each.get("dir") == folder]
    there = yield from _peers_among(registered)
    # With only retired ones left, the gate's refusal names the successor.
    candidates = (
        [each.name for each in there if not each.absence]
        or [each.name for each in there]
        or sorted(each["name"] for each in registered)
    )
    if not candidates:
        raise Refused(
            "unknown_recipient",
            f"No recipient is registered in {folder}. Send to a name from `dingbus recipient ls`, "
            "or register one with `dingbus recipient add NAME --dir PATH`.",
            recipient=address,
            suggestions=[],
        )
    if len(candidates) > 1:
        raise Refused(
            "ambiguous_address",
            f"{folder} stands for {' and '.join(candidates)}. Send to one of them by name.",
            candidates=candidates,
        )
    return candidates[0]


def _peers_among(declarations: list[dict[str, Any]]) -> Steps[list[Peer]]:
    live = {each["name"].lower(): each for each in declarations if each["status"] != "retired"}
    keys = sorted(live)
    found = []
    for key, note in zip(keys, (yield from stats.warnings.steps(keys)), strict=True):
        name = live[key]["name"]
        absence = word_warning(note, name) if note else None
        found.append(Peer(name, live[key]["host"], live[key].get("dir"), absence))
    return found
