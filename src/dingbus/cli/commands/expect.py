"""`dingbus expect …`"""

from collections.abc import Iterable
from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.render import output, tables
from dingbus.cli.render.declarations import show_differences
from dingbus.model.declaration import differences
from dingbus.model.expectation import Expectation, timing_of
from dingbus.store.backend.store import Store
from dingbus.store.expectations import declarations, looks


@click.group()
def expect() -> None:
    """Be told when a message does not come, or its work is not done."""


@expect.command()
@click.argument("name")
@click.option("--recipient", metavar="R", required=True, help="Whose inbox it should reach.")
@click.option("--source", metavar="S", required=True, help="The source that it should come from.")
@click.option("--cron", metavar="EXPR", help="Five cron fields, or @daily and its kin.")
@click.option("--tz", metavar="ZONE", help="For --cron.  [default: UTC]")
@click.option("--every", metavar="DURATION", help="As 1d, counted from the Unix epoch.")
@click.option("--grace", metavar="DURATION", required=True, help="From each slot to its deadline.")
@click.option(
    "--reach",
    type=options.choice("stored", "woken", "read", "done"),
    help="How far it must have come by then.  [default: stored]",
)
@options.json_flag
def add(name: str, as_json: bool, **chosen: Any) -> None:
    """Expect a message by each slot plus the grace.

    Otherwise the recipient's supervisor, or postmaster, gets one alert that says where it stopped.
    Give the whole declaration each time. Declaring the same again changes nothing.

    \b
      dingbus expect add backup --recipient ops --source cron:backup \\
        --cron '0 2 * * *' --tz Europe/Berlin --grace 2h
    """
    warnings: list[str] = []
    before, watch = declarations.add(Store.open(), name, chosen, warn=warnings.append)
    changes, after = differences(before, watch.declared) if before else {}, watch.report()
    outcome = "changed" if changes else "unchanged" if before else "created"
    output.report(
        {"outcome": outcome, **after.to_json(), "changes": changes},
        f"{outcome} {after.name} ({timing_of(after)}); "
        f"next deadline {output.local_time(after.next_deadline)}",
        as_json=as_json,
    )
    if not as_json:
        show_differences(changes)
    for warning in warnings:
        output.warn(warning)


@expect.command()
@options.json_flag
def ls(as_json: bool) -> None:
    """List the expectations, each as waiting, met or overdue."""
    found = looks.judge_all(Store.open())
    if as_json:
        for each in found:
            output.json_line(each.to_json())
    elif found:
        show(found)
    else:
        output.note("There are no expectations.")


@expect.command()
@click.argument("name")
@options.json_flag
def remove(name: str, as_json: bool) -> None:
    """Stop expecting it. Its alerts stay."""
    removed = declarations.remove(Store.open(), name)
    document = {"outcome": "removed", **removed.to_json()}
    output.report(document, f"removed {removed.name}", as_json=as_json)


def show(expectations: Iterable[Expectation]) -> None:
    tables.show(["EXPECTATION", "STATE", "TIMES"], map(_row, expectations), wrap=["EXPECTATION"])


def _row(each: Expectation) -> list[list[str]]:
    times = {"met   ": each.last_met, "missed": each.overdue_since, "next  ": each.next_deadline}
    return [
        [each.name, f"  {each.source} to {each.recipient}, {each.reach}", f"  {timing_of(each)}"],
        [each.state, *filter(None, [each.stopped])],
        [f"{which} {output.local_time(time)}" for which, time in times.items() if time],
    ]
