"""The commands that look at an inbox and tidy it."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import click

from dingbus.cli import options
from dingbus.cli.render import messages, output, progress
from dingbus.errors import Refused
from dingbus.model.message import Message
from dingbus.model.text import counted
from dingbus.operations import finding
from dingbus.operations import messages as operations
from dingbus.store.backend.store import Store
from dingbus.store.inbox import changes


@click.command()
@options.message_ids
@click.option("--raw", is_flag=True, help="Write exactly the body's bytes, and nothing else.")
@click.option("--review", is_flag=True, help="Mark nothing, and show even a held message.")
@options.json_flag
def read(ids: Sequence[str], raw: bool, review: bool, as_json: bool) -> int:
    """Show messages, and mark them read."""
    if raw and as_json:
        raise click.UsageError("Choose one of --raw and --json.")
    show_whole = messages.printer(Store.open())

    def show(message: Message) -> None:
        if raw:
            sys.stdout.buffer.write(message.body or b"")
        elif as_json:
            output.json_line(message.to_json())
        else:
            show_whole(message)
            if len(ids) > 1:
                output.line()
        if message.state == "unread" and not review:
            output.note(f"Message {message.id} counts as read when this turn ends.")

    return _each(partial(operations.read, review=review), ids, as_json, show)


def _command_for(action: changes.Action, summary: str) -> click.Command:
    @click.command(action, help=summary)
    @options.message_ids
    @options.json_flag
    def command(ids: Sequence[str], as_json: bool) -> int:
        return _change_each(action, ids, as_json)

    return command


archive = _command_for("archive", "Put messages away, read or not.")
withdraw = _command_for("withdraw", "Take back messages that nobody has read.")
approve = _command_for("approve", "Let held messages through.")
decline = _command_for("decline", "Turn held messages away, and tell their senders.")


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--failed", "name", metavar="NAME", help="All of NAME's whose DING failed.")
@options.json_flag
def retry(ids: Sequence[str], name: str | None, as_json: bool) -> int:
    """Put unread messages back in the queue for another DING.

    One that is named by its id is also freed from whoever has taken it.
    """
    if bool(ids) == (name is not None):
        raise click.UsageError("Give the messages' ids, or --failed NAME.")
    if name is None:
        return _change_each("retry", ids, as_json)
    pages = changes.retry_failed.pages(name)
    retried = progress.each(Store.open(), pages, "Retrying", is_printed=as_json)
    if as_json:
        print_json(retried)
    else:
        output.line(f"queued {counted(sum(1 for _ in retried), 'message')}")
        if list(finding.ls(Store.open(), name, {"failed": True, "archive": True, "limit": 1})):
            output.note(
                "Failed messages that are archived stay so. To do them again, run "
                f"`dingbus replay {name} --failed --key KEY`."
            )
    return 0


@click.command()
@options.message_id
@options.json_flag
def thread(message_id: str, as_json: bool) -> None:
    """List the conversation that a message is part of."""
    found = operations.thread(Store.open(), message_id)
    if as_json:
        print_json(found)
    else:
        messages.show_table(found, with_recipient=True)


@click.command()
@options.message_id
@options.json_flag
def trace(message_id: str, as_json: bool) -> None:
    """Show what became of a message, step by step."""
    found = operations.trace(Store.open(), message_id)
    if as_json:
        output.json_line(found.to_json())
    else:
        messages.show_trace(found)


@click.command()
@options.inbox_name
@click.option("--timeout", type=options.WAIT, help="Then exit 1.  [default: wait for ever]")
@options.json_flag
def wait(name: str, timeout: float | None, as_json: bool) -> int:
    """Print what is unread as soon as there is any. Marks nothing."""
    status, show_whole = 1, messages.printer(Store.open())
    store = Store.open(timeout=2)  # A Redis that hangs must not stretch --timeout by much.
    for message in operations.wait(store, name, timeout):
        status = 0
        if as_json:
            output.json_line(message.to_json())
        else:
            show_whole(message)
            output.line()
    return status


def print_json(listed: Iterable[Message]) -> None:
    for message in listed:
        output.json_line(message.to_json())


def _change_each(action: changes.Action, ids: Sequence[str], as_json: bool) -> int:
    what = "queued" if action == "retry" else None
    return change_each(
        lambda store, each: operations.change(store, action, each), ids, as_json, what
    )


def change_each(
    act: Callable[[Store, str], Message], ids: Sequence[str], as_json: bool, what: str | None = None
) -> int:
    """Say of each `what` was done, or else its state."""

    def show(message: Message) -> None:
        output.report(message.to_json(), f"{what or message.state} {message.id}", as_json=as_json)

    return _each(act, ids, as_json, show)


def _each(
    act: Callable[[Store, str], Message],
    ids: Sequence[str],
    as_json: bool,
    show: Callable[[Message], None],
) -> int:
    """A refusal of one id stops no other. Returns the exit status."""
    store, status = Store.open(), 0
    for each in ids:
        try:
            show(act(store, each))
        except Refused as refusal:
            output.refusal(refusal, as_json=as_json)
            status = refusal.exit_status
    return status
