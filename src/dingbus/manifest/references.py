"""Whether the recipients that a file names exist: in the file alone, or on the bus too."""

from collections.abc import Collection, Iterator
from pathlib import Path

from dingbus.manifest import runnable
from dingbus.manifest.manifest import Manifest, Mistake, Reading, Reference
from dingbus.model.names import POSTMASTER, nearest


def check(path: Path) -> tuple[Manifest, list[str]]:
    """The manifest and warnings, without a bus.

    A route may send to a recipient that is declared elsewhere, so such a name is a mistake only
    when it looks like a misspelling of one in the file.
    """
    reading, warnings = Reading(path), []
    # An imported crontab declares no recipient, since that would reset one that exists.
    strict = ("sources.", "expectations.", *(["defaults."] if reading.recipient_names else []))
    for reference, near in _strangers(reading, ()):
        key, cause = reference.key, f"{reference.name} is not declared in this file"
        if near and not reference.is_supervisor:
            reading.mistakes.append(Mistake(key, f"{cause}; did you mean {near}?"))
        elif key.startswith(strict):
            fix = "declare it, or check against the bus with `dingbus apply --dry-run`"
            reading.mistakes.append(Mistake(key, f"{cause}; {fix}"))
        else:
            warnings.append(str(Mistake(key, f"{cause}, so it must be on the bus")))
    manifest = reading.manifest()
    for section in ("recipients", "sources"):
        for name, options in getattr(manifest, section).items():
            warnings += runnable.warnings(section, name, options)
    return manifest, warnings


def check_against(
    reading: Reading, on_bus: Collection[str], retired: Collection[str]
) -> tuple[Manifest, list[str]]:
    """`retired` are among `on_bus`, in lower case."""
    absent = set(retired)
    for reference, near in _strangers(reading, on_bus):
        absent.add(reference.name.lower())
        if not reference.is_supervisor:
            fix = f"did you mean {near}?" if near else "declare it"
            cause = f"there is no recipient {reference.name}; {fix}"
            reading.mistakes.append(Mistake(reference.key, cause))
    return reading.manifest(), [
        f"{each.key}: {each.name} is not a live recipient, so alerts go to postmaster."
        for each in reading.references
        if each.is_supervisor and each.name.lower() in absent
    ]


def _strangers(reading: Reading, others: Collection[str]) -> Iterator[tuple[Reference, str | None]]:
    """The references to no known recipient, each with the nearest name."""
    names = [*reading.recipient_names, *others, POSTMASTER]
    known = set(map(str.lower, names))
    for reference in reading.references:
        if reference.name.lower() not in known:
            yield reference, next(iter(nearest(reference.name, names, 1)), None)
