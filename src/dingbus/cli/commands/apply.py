"""`dingbus apply` and `dingbus check`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.cli.render.declarations import show_differences
from dingbus.model.text import counted
from dingbus.store.backend.store import Store

if TYPE_CHECKING:
    from dingbus.manifest.reconcile import Change

file_option = click.option(
    "-f",
    "--file",
    "path",
    type=click.Path(path_type=Path, readable=False),
    default="dingbus.toml",
    metavar="FILE",
    help="The declarations.  [default: dingbus.toml]",
)


@click.command()
@file_option
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--prune", is_flag=True, help="Also retire or remove what this file used to declare.")
@options.json_flag
def apply(path: Path, dry_run: bool, prune: bool, as_json: bool) -> None:
    """Make the bus match dingbus.toml, and show what changes."""
    from dingbus.manifest.reconcile import Plan

    plan = Plan(Store.open(), path, prune=prune)
    plan.refuse_retired()

    def show(change: "Change") -> None:
        text = f"{'would be ' if dry_run else ''}{change.outcome}: {change.kind} {change.name}"
        output.report({**change.to_json(), "dry_run": dry_run}, text, as_json=as_json)
        if not as_json:
            show_differences(change.differences)

    if dry_run:
        for change in plan.changes:
            show(change)
    else:
        plan.carry_out(show)
    if not (plan.changes or as_json):
        output.line("nothing to change")
    for warning in plan.warnings:
        output.warn(warning)


@click.command()
@file_option
@options.json_flag
def check(path: Path, as_json: bool) -> None:
    """Find every mistake in dingbus.toml, without touching the bus."""
    from dingbus.manifest import references

    manifest, warnings = references.check(path)
    kinds = ("recipient", "source", "expectation", "route", "token")
    counts = {f"{kind}s": len(getattr(manifest, f"{kind}s")) for kind in kinds}
    found = ", ".join(counted(count, kind[:-1]) for kind, count in counts.items() if count)
    output.report(
        {"outcome": "valid", "file": str(path), **counts, "warnings": warnings},
        f"{path} is valid: {found or 'it declares nothing'}",
        as_json=as_json,
    )
    for warning in warnings:
        output.warn(warning)
