"""Mail between recipients, held messages, and an agent's notices."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, BinaryIO

import click

from dingbus.agents.frames import frame
from dingbus.bus import SECONDS_MAIL_WAITS
from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.model.message import Receipt
from dingbus.store.backend.store import Store
from dingbus.store.inbox import notices
from dingbus.store.mail import mail
from dingbus.store.maintenance import sweep

_mail_options = options.together(
    click.option(
        "--as", "sender", metavar="NAME", envvar="DINGBUS_AS", required=True, help="The sender."
    ),
    options.content,
    click.option("--key", help="Sending again with this key makes no second copy."),
    click.option(
        "--wait",
        type=options.WAIT,
        default=f"{SECONDS_MAIL_WAITS}s",
        show_default=True,
        help="Wait this long for the DING.",
    ),
    options.json_flag,
)
_message_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.command()
@click.argument("to")
@_mail_options
def send(to: str, **given: Any) -> None:
    """Write to a recipient, by its name or by its folder.

    The body is standard input. It says `delivered` once the recipient has been woken, and
    otherwise `queued`.
    """
    _post(mail.send, to, **given)


@click.command()
@click.argument("message_id", metavar="ID")
@_mail_options
def reply(message_id: str, **given: Any) -> None:
    """Answer mail, in its thread."""
    _post(mail.reply, message_id, **given)


@click.command("next")
@options.inbox_name
@click.option("--invocation", metavar="ID", required=True, help="What names this turn.")
@click.option("--started-at", type=options.TIME, help="Admit nothing created after this.")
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
@options.json_flag
def next_(
    name: str,
    invocation: str,
    started_at: datetime | None,
    limit: int,
    max_chars: int,
    as_json: bool,
) -> None:
    """Hand what is waiting to one turn of an agent.

    High priority comes first. The same invocation gets the same messages again; any other gets
    them after ten minutes, unless they have been read or archived by then.
    """
    store = Store.open()
    sweep.step(store)
    for message in notices.take(
        store, name, invocation, started_at=started_at, limit=limit, max_chars=max_chars
    ):
        if as_json:
            is_cut = len(message.body or b"") < message.size
            output.json_line({**message.to_json(), "truncated": is_cut})
        else:
            output.block(frame(message))


@click.command()
@_message_ids
@options.json_flag
def approve(ids: Sequence[str], as_json: bool) -> int:
    """Let held messages through."""
    from dingbus.cli.commands.inbox import change_each

    return change_each("approve", ids, as_json)


@click.command()
@_message_ids
@options.json_flag
def decline(ids: Sequence[str], as_json: bool) -> int:
    """Turn held messages away, and tell their senders."""
    from dingbus.cli.commands.inbox import change_each

    return change_each("decline", ids, as_json)


def _post(
    post: Callable[[Store, str, str, str | None, dict[str, Any]], Receipt],
    target: str,
    *,
    sender: str,
    key: str | None,
    body: str | None,
    file: BinaryIO | None,
    wait: float,
    as_json: bool,
    **fields: Any,
) -> None:
    content = {**options.given(fields), "body": options.read_body(body, file)}
    store = Store.open()
    receipt = mail.await_delivery(store, post(store, target, sender, key, content), wait)
    output.report(receipt.to_json(), mail.summary_of(receipt), as_json=as_json)
    if not as_json:
        for warning in receipt.warnings:
            output.warn(warning)
