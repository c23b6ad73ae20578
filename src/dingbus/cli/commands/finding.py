"""The commands that find messages, and do them again."""

import sys
from collections import Counter
from typing import Unpack

import click

from dingbus.cli import options
from dingbus.cli.render import messages, output, progress
from dingbus.errors import DingbusError, Refused
from dingbus.model.selection import Filters
from dingbus.model.text import counted
from dingbus.operations import finding
from dingbus.store.backend.store import Store

_ROWS_FOR_PEOPLE = 100
_MOST_REASONS = 5

_content_filters = options.together(
    click.option("--source", help="Only from this source."),
    click.option("--group", metavar="KEY", help="Only of this group."),
    click.option("--grep", metavar="TEXT", help="Only with this in subject or body, in any case."),
)
_filters = options.together(
    click.option("--unread", is_flag=True, help="Only what is unread."),
    click.option("--scheduled", is_flag=True, help="Only what has yet to appear."),
    click.option("--archive", is_flag=True, help="Only what is archived."),
    click.option("--all", is_flag=True, help="Also what is scheduled, archived or gone."),
    click.option("--failed", is_flag=True, help="Only where the DING or the result failed."),
    _content_filters,
    click.option("--event-id", help="Only with this event id."),
    click.option("--since", metavar="TIME|7d", help="Only what came at that time or later."),
    click.option("--until", metavar="TIME|7d", help="Only what came before that time."),
)


@click.command()
@options.any_inbox
@_filters
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"At most N.  [default: {_ROWS_FOR_PEOPLE}; with --json, all]",
)
@options.json_flag
def ls(name: str | None, as_json: bool, **filters: Unpack[Filters]) -> int:
    """List what is held, unread or read, oldest first.

    With no NAME and no DINGBUS_AS, it lists all inboxes. --failed includes what is archived.
    """
    limit = filters["limit"]
    if limit is None and not as_json:
        limit, filters["limit"] = _ROWS_FOR_PEOPLE, _ROWS_FOR_PEOPLE + 1
    broken: list[DingbusError] = []
    pages = finding.ls.pages(name, filters, broken.append)
    found = progress.each(Store.open(), pages, "Finding", is_printed=as_json)
    if as_json:
        for message in found:
            output.json_line(message.to_json())
    else:
        rows = list(found)
        messages.show_table(rows[:limit], with_recipient=name is None)
        if len(rows) > len(rows[:limit]):
            output.note(f"These are the oldest {limit}. For more, use --limit or --json.")
    for error in broken:
        output.refusal(error, as_json=as_json)
    return broken[0].exit_status if broken else 0


@click.command()
@options.any_inbox
@_content_filters
@click.option("--since", metavar="TIME|7d", help="Begin that far back.  [default: now]")
@options.json_flag
def tail(name: str | None, as_json: bool, **filters: Unpack[Filters]) -> None:
    """Print a line for each new message as it comes. Marks nothing.

    With no NAME and no DINGBUS_AS, it follows all inboxes.
    """
    output.end_with_reader()
    for message in finding.tail(Store.open(), name, filters, lambda why: output.warn(why.message)):
        output.report(message.to_json(), messages.one_line(message), as_json=as_json)
        sys.stdout.flush()


@click.command()
@options.inbox_name
@click.option("--key", required=True, help="Names this replay. The same key makes no second copy.")
@_filters
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Only the oldest N.")
@click.option("--to", metavar="OTHER", help="Put the copies into this inbox.")
@click.option("--dry-run", is_flag=True, help="Say what would be copied, and change nothing.")
@options.json_flag
def replay(
    name: str, key: str, to: str | None, dry_run: bool, as_json: bool, **filters: Unpack[Filters]
) -> int:
    """Make new messages from stored ones, archived ones included.

    If it is interrupted, run it again with the same key.
    """
    pages = finding.replay.pages(name, filters, key=key, to=to, dry_run=dry_run)
    outcomes, reasons, warnings = Counter[str](), Counter[str](), list[str]()
    try:
        for each in progress.each(Store.open(), pages, "Replaying", is_printed=as_json):
            outcomes[each.outcome] += 1
            warnings = warnings or each.warnings
            if each.reason:
                reasons[each.reason] += 1
            if as_json:
                output.json_line(each.to_json())
    except (KeyboardInterrupt, DingbusError):
        if made := outcomes["created"]:
            output.note(f"Stopped after {counted(made, 'message')}. The same --key goes on.")
        raise
    if not as_json:
        output.line(_summary(outcomes, to or name, dry_run=dry_run))
        for reason, count in reasons.most_common(_MOST_REASONS):
            output.warn(f"No copy of {counted(count, 'message')}: {reason}")
        for warning in warnings:
            output.warn(warning)
    return Refused.exit_status if outcomes["refused"] else 0


def _summary(outcomes: Counter[str], to: str, *, dry_run: bool) -> str:
    verb, made = ("would replay", outcomes["new"]) if dry_run else ("replayed", outcomes["created"])
    others = {"deduplicated": "replayed before", "skipped": "skipped", "refused": "refused"}
    rest = [f"{outcomes[each]:,} {words}" for each, words in others.items() if outcomes[each]]
    return "; ".join([f"{verb} {counted(made, 'message')} to {to}", *rest])
