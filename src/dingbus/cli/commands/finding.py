"""The commands that find messages."""

import click

from dingbus.cli import options
from dingbus.cli.render import messages, output
from dingbus.operations import finding
from dingbus.store.backend.store import Store

_ROWS_FOR_PEOPLE = 100


@click.command()
@options.inbox_name
@click.option("--unread", is_flag=True, help="Only what is unread.")
@click.option("--scheduled", is_flag=True, help="Only what has yet to appear.")
@click.option("--archive", is_flag=True, help="Only what is archived.")
@click.option("--all", "everything", is_flag=True, help="Also what is scheduled, archived or gone.")
@click.option("--source", help="Only from this source.")
@click.option("--event-id", help="Only with this event id.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"At most N.  [default: {_ROWS_FOR_PEOPLE}; with --json, all]",
)
@options.json_flag
def ls(
    name: str,
    source: str | None,
    event_id: str | None,
    limit: int | None,
    as_json: bool,
    **which: bool,
) -> None:
    """List what is neither archived nor gone, oldest first."""
    if as_json or limit is not None:
        fetched = limit
    else:
        limit, fetched = _ROWS_FOR_PEOPLE, _ROWS_FOR_PEOPLE + 1
    found = finding.ls(Store.open(), name, source=source, event_id=event_id, limit=fetched, **which)
    if as_json:
        for message in found:
            output.json_line(message.to_json())
        return
    rows = list(found)
    messages.show_table(rows[:limit])
    if len(rows) > len(rows[:limit]):
        output.note(f"These are the oldest {limit}. For more, use --limit or --json.")
