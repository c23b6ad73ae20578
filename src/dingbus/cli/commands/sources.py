"""`dingbus source …`"""

from datetime import UTC, datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import click

from dingbus import settings
from dingbus.cli import options
from dingbus.cli.commands.crontab import import_crontab
from dingbus.cli.render import output, tables
from dingbus.cli.render.declarations import show_differences
from dingbus.cli.source_arguments import DeclaresSource
from dingbus.model.declaration import differences
from dingbus.model.schedule import Cron, check_cron, check_zone
from dingbus.model.slot_ids import slot_text
from dingbus.model.text import some_of
from dingbus.model.times import from_millis, parse_storable_time, to_millis
from dingbus.model.validation import checked
from dingbus.runtime import programs
from dingbus.store.backend.store import Store
from dingbus.store.sources import declarations, sources
from dingbus.store.sources.state import Record

_MESSAGES_SHOWN = 5
_ERROR_LINES_SHOWN = 3


@click.group()
def source() -> None:
    """Run commands on a schedule, or keep them running."""


source.add_command(import_crontab)


@source.command(cls=DeclaresSource)
@click.argument("name")
@click.option("--to", metavar="R...", multiple=True, help="The recipients of its events.")
@click.option("--cron", metavar="EXPR", help="Five cron fields, or @daily and its kin.")
@click.option("--tz", metavar="ZONE", help="For --cron and {date}.  [default: UTC]")
@click.option("--every", metavar="DURATION", help="As 5m, counted from the Unix epoch.")
@click.option("--follow", is_flag=True, help="Keep CMD running; each line is an event.")
@click.option(
    "--restart",
    type=options.choice("always", "on-failure"),
    help="With --follow: on-failure lets exit 0 finish it.  [default: always]",
)
@click.option("--each-line", is_flag=True, help="Poll: each new line of CMD's output is an event.")
@click.option("--host", help="The host whose worker runs CMD.  [default: this one]")
@click.option(
    "--dir", metavar="PATH", help="The folder in which CMD runs.  [default: the worker's]"
)
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="A variable for CMD. Repeatable.")
@click.option("--stderr", is_flag=True, help="Put CMD's standard error into the body too.")
@click.option(
    "--catch-up",
    type=options.choice("latest", "all", "none"),
    help="Which missed slots make an event.  [default: latest]",
)
@click.option("--max-catch-up", type=int, help="With all, the newest so many.  [default: 100]")
@click.option("--since", metavar="TIME", help="At creation: the slots after TIME count as missed.")
@click.option("--event-id", metavar="TEMPLATE", help="With {slot} or {date}.  [default: {slot}]")
@click.option("--subject", help="The events' subject.  [default: NAME]")
@click.option("--timeout", metavar="DURATION", help="For one run of CMD.  [default: 10m]")
@click.option("--skip-empty", is_flag=True, help="No event when CMD succeeds without output.")
@click.option("--only-failures", is_flag=True, help="No event when CMD succeeds.")
@click.option("--supersede", metavar="KEY", help="Each event replaces its unread ones with KEY.")
@click.option(
    "--priority", type=options.choice("low", "normal", "high"), help="Its messages' priority."
)
@click.option("--delay", metavar="DURATION", help="Let each message appear only after this.")
@click.option("--at", metavar="TIME", help="Or let none appear before this time.")
@click.option("--expires", metavar="DURATION|TIME", help="Expire a message that is unread by then.")
@click.option("--group", metavar="KEY", help="Its messages' group.")
@click.option("--no-wake", is_flag=True, help="No DING: its messages wait for the next turn.")
@options.json_flag
def add(name: str, command: list[str], as_json: bool, **chosen: Any) -> None:
    """Declare a source. CMD's output is the body; with no CMD the event is a reminder.

    Give the whole declaration each time: an option left out goes back to its default, with a
    warning. Declaring it again never fires it or postpones it.
    """
    store, declared = Store.open(), {**options.given(chosen), "command": command or None}
    warnings: list[str] = []
    before, after = declarations.add(store, name, declared, warn=warnings.append)
    changes = differences(before, after) if before else {}
    outcome = "changed" if changes else "unchanged" if before else "created"
    _report(store, name, outcome, as_json, changes=changes)
    if not as_json:
        show_differences(changes)
    is_here, place = after.host == settings.host(), programs.Place.of(after.dir, after.env)
    if command and is_here and (cause := programs.cannot_start(command, place)):
        warnings.append(f"The command cannot start here: {cause}.")
    for warning in warnings:
        output.warn(warning)


@source.command()
@options.json_flag
def ls(as_json: bool) -> None:
    """List the sources, with their state and their last and next slot in local time."""
    listed = sources.statuses(Store.open())
    if as_json:
        for each in listed:
            output.json_line(each.to_json())
        return
    tables.show(
        ["SOURCE", "STATE", "SLOTS"],
        [
            [
                [each.source.name, f"  {each.source.summary} on {each.source.host}"],
                [each.state, *(["last failed"] if _last_failed(each) else [])],
                _last_and_next(each),
            ]
            for each in listed
        ],
        wrap=["SOURCE"],
    )
    names_by_detail: dict[str, list[str]] = {}
    for each in listed:
        if each.detail:
            names_by_detail.setdefault(each.detail, []).append(each.source.name)
    for detail, names in names_by_detail.items():
        output.warn(f"{some_of(names, 1)}: {detail}")


@source.command()
@click.argument("name")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N records.")
@options.json_flag
def history(name: str, limit: int | None, as_json: bool) -> None:
    """Show what became of each slot, oldest first."""
    records = sources.history(Store.open(), name, limit)
    if as_json:
        for record in records:
            output.json_line({"source": name, **record.to_json()})
        return
    tables.show(
        ["SLOT", "OUTCOME", "MESSAGE", "DETAIL"],
        [
            [_local(each.slot), each.outcome.replace("_", " "), _messages(each), _detail(each)]
            for each in records
        ],
        wrap=["DETAIL"],
    )


@source.command()
@click.argument("name")
@options.json_flag
def run(name: str, as_json: bool) -> int:
    """Run it once now, on its host, and wait for the event. Its slots stay as they are."""
    from dingbus.scheduler.manual import run_now

    record = run_now(Store.open(), name)
    status = {"failed": 1, "refused": 3}.get(record.outcome, 0)
    text = " ".join(["ran", f"{name}:", *(_messages(record) or ["no message"])])
    if record.detail and not status:
        text += f" ({record.detail})"
    output.report({"source": name, **record.to_json()}, text, as_json=as_json)
    if record.stderr and not as_json:
        output.note(record.stderr)
    if status:
        has_more = record.outcome == "failed" and record.message_ids
        hint = f". See `dingbus read {record.message_ids[0]}`." if has_more else ""
        output.warn(record.detail + hint)
    return status


@source.command()
@click.argument("name")
@options.json_flag
def pause(name: str, as_json: bool) -> None:
    """Stop it. The slots that pass meanwhile are skipped, not caught up."""
    store = Store.open()
    declarations.set_paused(store, name, True)
    _report(store, name, "paused", as_json)


@source.command()
@click.argument("name")
@options.json_flag
def resume(name: str, as_json: bool) -> None:
    """Start a paused, parked or finished source again."""
    store = Store.open()
    declarations.set_paused(store, name, False)
    _report(store, name, "resumed", as_json)


@source.command()
@click.argument("name")
@options.json_flag
def remove(name: str, as_json: bool) -> None:
    """Stop it and forget it. Its messages stay."""
    removed = declarations.remove(Store.open(), name)
    output.report({"outcome": "removed", **removed.to_json()}, f"removed {name}", as_json=as_json)


@source.command()
@click.option("--cron", metavar="EXPR", required=True, help="Five fields, or @daily and its kin.")
@click.option("--tz", metavar="ZONE", default="UTC", help="For --cron.  [default: UTC]")
@click.option("--after", type=options.TIME, help="Start after this.  [default: now]")
@click.option(
    "-n", "count", type=click.IntRange(1, 100_000), default=5, help="How many.  [default: 5]"
)
@options.json_flag
def slots(cron: str, tz: str, after: datetime | None, count: int, as_json: bool) -> None:
    """Show when a cron expression fires. Needs no bus."""
    schedule = Cron(ZoneInfo(checked("--tz", check_zone, tz)), checked("--cron", check_cron, cron))
    start = to_millis(checked("--after", parse_storable_time, after or datetime.now(UTC)))
    try:
        for slot in islice(schedule.after(start), count):
            text = schedule.local(slot).isoformat()
            output.report({"slot": slot_text(slot), "local": text}, text, as_json=as_json)
    except OverflowError:
        output.warn("The calendar ends with the year 9999.")


def _report(store: Store, name: str, outcome: str, as_json: bool, **more: Any) -> None:
    [status] = sources.statuses(store, name)
    upcoming = f"; next slot {output.local_time(status.next_slot)}" if status.next_slot else ""
    text = f"{outcome} {name} ({status.source.summary}){upcoming}"
    output.report({"outcome": outcome, **status.to_json(), **more}, text, as_json=as_json)
    if status.detail and not as_json:
        output.warn(status.detail)


def _last_failed(status: sources.Status) -> bool:
    return bool(status.last and status.last.outcome in ("failed", "refused") and status.next_slot)


def _last_and_next(status: sources.Status) -> list[str]:
    both = {"last": status.last_slot, "next": status.next_slot}
    return [f"{which} {output.local_time(slot)}" for which, slot in both.items() if slot]


def _local(slot: int) -> str:
    return output.local_time(from_millis(slot))


def _messages(record: Record) -> list[str]:
    more = ["…"] if record.message_ids[_MESSAGES_SHOWN:] else []
    return record.message_ids[:_MESSAGES_SHOWN] + more


def _detail(record: Record) -> list[str]:
    if record.count > 1:
        return [f"{record.count:,} slots, to {_local(record.last_slot or 0)}: {record.detail}"]
    errors = [f"stderr: {line}" for line in record.stderr.splitlines()[-_ERROR_LINES_SHOWN:]]
    return [record.detail, *errors] if record.detail else errors
