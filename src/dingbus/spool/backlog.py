"""What waits on one host's disk, from folder listings alone."""

from pathlib import Path
from typing import Any

from dingbus import files
from dingbus.spool.disk import SpoolDisk
from dingbus.spool.places import DROP_ERRORS, DROP_FOLDER
from dingbus.store.backend.disk import low_disk

_ERRORS_SHOWN = 20


def backlog(home: Path) -> dict[str, Any]:
    """Counts and errors, ready for JSON. Never raises.

    spooled       envelopes that wait for the gate
    spool_bytes   their size
    refused       envelopes that the gate refused for good, kept for a person to look at
    dropped       files in the drop folder that are not archived yet, the bad ones included
    errors        up to 20 sentences, each about something that waits or cannot be read
    excess        those of the spooled that wait for a route's rate limit; absent if there are none
    lost          up to 20 sentences about spool files that were cut short; absent if there are none
    disk          a `LowDisk`, only while the home's disk is low
    """
    found: dict[str, Any] = {"spooled": 0, "spool_bytes": 0, "refused": 0, "dropped": 0}
    errors: list[str] = []
    for survey in (_survey_spool, _survey_excess, _survey_lost, _survey_drop_folder):
        try:
            survey(home, found, errors)
        except OSError as error:
            errors.append(f"{files.describe(error)}.")
    if disk := low_disk(home):
        found["disk"] = disk
    return {**found, "errors": list(dict.fromkeys(errors))[:_ERRORS_SHOWN]}


def dropped_in(folder: Path) -> list[str]:
    return [name for name in files.names_in(folder) if name.lower().endswith(".json")]


def _survey_spool(home: Path, found: dict[str, Any], errors: list[str]) -> None:
    disk = SpoolDisk(home)
    found["refused"] = len(disk.refused_files())
    for recipient in disk.recipients():
        try:
            batches, stall = disk.batches(recipient), disk.stall(recipient)
        except OSError as error:
            errors.append(f"{files.describe(error)}.")
            continue
        for batch in batches:
            found["spooled"] += batch.envelopes
            found["spool_bytes"] += batch.size
        if stall:
            errors.append(f"The spool waits for {recipient}: {stall}")


def _survey_excess(home: Path, found: dict[str, Any], errors: list[str]) -> None:
    """The requests that wait for their route's rate limit."""
    for batch in SpoolDisk(home / "excess").all_batches():
        found["excess"] = found.get("excess", 0) + batch.envelopes
        found["spooled"] += batch.envelopes
        found["spool_bytes"] += batch.size


def _survey_lost(home: Path, found: dict[str, Any], errors: list[str]) -> None:
    folder = SpoolDisk(home).lost
    if names := files.names_in(folder)[:_ERRORS_SHOWN]:
        found["lost"] = [(folder / name).read_text("utf-8", "replace").strip() for name in names]


def _survey_drop_folder(home: Path, found: dict[str, Any], errors: list[str]) -> None:
    if (home / DROP_ERRORS).exists():
        errors += (home / DROP_ERRORS).read_text("utf-8", "replace").splitlines()
    for route in files.names_in(home / DROP_FOLDER):
        try:
            found["dropped"] += len(dropped_in(home / DROP_FOLDER / route))
        except OSError as error:
            if not any(each.startswith(f"{error.filename}: ") for each in errors):
                errors.append(f"{files.describe(error)}.")
