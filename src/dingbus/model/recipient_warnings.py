"""What a user should hear about a change to a recipient that is valid all the same."""

import shlex
from collections.abc import Mapping
from typing import Any

from dingbus.model.recipient import Recipient


def transport_warnings(before: Recipient | None, after: Recipient) -> list[str]:
    """A recipient has one transport, so giving it another silently ends the first."""
    if before is None or before.transport is None:
        return []
    program = before.connected_program
    if program and program != after.connected_program:
        folder = f" --dir {shlex.quote(before.dir)}" if before.dir else ""
        successor = f": {after.transport} replaces that transport" if after.transport else ""
        return [
            f"{after.name} was connected to {program}, which is no longer woken{successor}. "
            f"`dingbus connect {program} --as {after.name}{folder}` brings it back, and with "
            "--remove takes out the hooks that it left."
        ]
    if after.transport in (None, before.transport):
        return []
    return [f"{after.name} has one transport, so {after.transport} replaces {before.transport}."]


def policy_warnings(recipient: Recipient, options: Mapping[str, Any]) -> list[str]:
    """For each of the options just given that does nothing by itself."""
    needs = {"max_delay": "debounce", "tz": "quiet"}
    needs |= dict.fromkeys(("debounce", "max_wakes", "quiet", "concurrency"), "transport")
    return [
        f"{option} has no effect while {recipient.name} has no {needed}."
        for option, needed in needs.items()
        if options.get(option) and not getattr(recipient, needed)
    ]
