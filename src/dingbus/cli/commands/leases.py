"""Taking messages for a while, keeping them and giving them back."""

from collections.abc import Sequence
from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.commands.inbox import change_each
from dingbus.cli.render import output
from dingbus.model import limits
from dingbus.model.frames import frame
from dingbus.model.times import format_duration
from dingbus.operations import leases
from dingbus.store.backend.store import Store
from dingbus.store.inbox import notices

_lease = click.option(
    "--lease",
    type=options.WAIT,
    default=format_duration(limits.LEASE_SECONDS),
    show_default=True,
    help="How long no other invocation gets them.",
)
_taker = click.option("--invocation", metavar="ID", help="Only if no other has taken them since.")


@click.command("next")
@options.inbox_name
@click.option("--invocation", metavar="ID", required=True, help="What names this turn.")
@click.option("--started-at", type=options.TIME, help="Take nothing created after this.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    default=notices.DEFAULT_LIMIT,
    show_default=True,
    help="At most N messages.",
)
@click.option(
    "--max-chars",
    type=click.IntRange(1),
    metavar="N",
    default=notices.DEFAULT_MAX_CHARS,
    show_default=True,
    help="At most N characters of subjects and bodies.",
)
@_lease
@click.option("--wait", type=options.WAIT, default="0s", help="Wait this long for a message.")
@options.json_flag
def next_(name: str, invocation: str, as_json: bool, **terms: Any) -> None:
    """Hand what is waiting to one turn of an agent.

    High priority comes first, and a group's messages one at a time. The same invocation gets the
    same messages again; any other gets them after the lease, if they are still unread.
    """
    for message in leases.take(Store.open(), name, invocation, **terms):
        if as_json:
            output.json_line(leases.to_json(message))
        else:
            output.block(frame(message))


@click.command()
@options.message_ids
@_lease
@_taker
@options.json_flag
def extend(ids: Sequence[str], lease: float, invocation: str | None, as_json: bool) -> int:
    """Keep taken messages for --lease from now."""
    return change_each(
        lambda store, each: leases.extend(store, each, lease, invocation=invocation),
        ids,
        as_json,
        "extended",
    )


@click.command()
@options.message_ids
@_taker
@options.json_flag
def release(ids: Sequence[str], invocation: str | None, as_json: bool) -> int:
    """Give back taken or read messages.

    They are unread and free again, and get a DING.
    """
    return change_each(
        lambda store, each: leases.release(store, each, invocation=invocation), ids, as_json
    )
