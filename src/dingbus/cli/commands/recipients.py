"""`dingbus recipient …`"""

from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.render import output, tables
from dingbus.model.declaration import as_typed
from dingbus.model.recipient import Recipient
from dingbus.operations import recipients
from dingbus.settings import host
from dingbus.store.backend.store import Store


@click.group()
def recipient() -> None:
    """Add, list, pause and retire inboxes."""


@recipient.command()
@click.argument("name")
@click.option("--exec", metavar="CMD", help="DING by running CMD in sh, with JSON on its input.")
@click.option("--http", metavar="URL", help="DING by posting JSON to URL.")
@click.option("--secret-env", metavar="VAR", help="Sign those posts with the worker's $VAR.")
@click.option("--call", metavar="MODULE:FUNCTION", help="DING by calling this Python function.")
@click.option("--notify-env", metavar="VAR", help="Tell a person, at the Apprise URLs in $VAR.")
@click.option("--tmux", metavar="PANE", help="DING by typing a fixed sentence into a tmux pane.")
@click.option("--codex", metavar="THREAD", help="DING by starting a turn in this Codex thread.")
@click.option("--acp", metavar="CMD", help="Start this Agent Client Protocol agent in --dir.")
@click.option(
    "--permissions",
    type=options.choice("deny", "allow"),
    help="The answer when that agent asks for one.  [default: deny]",
)
@click.option("--host", help="The host whose worker DINGs it.  [default: this one]")
@click.option(
    "--mode", type=options.choice("each", "coalesced"), help="A DING per message, or one for all."
)
@click.option("--timeout", type=options.WAIT, help="For one DING.  [default: 30s; a turn: 1h]")
@click.option("--max-attempts", type=int, help="Before a DING counts as failed.  [default: 8]")
@click.option("--concurrency", type=int, help="DINGs at once, one for each --group.  [default: 1]")
@click.option("--auto-archive/--no-auto-archive", help="Delivered is done; output is the result.")
@click.option("--supervisor", metavar="NAME", help="Who gets its alerts.  [default: postmaster]")
@click.option("--dir", metavar="PATH", help="An agent's folder, by which `send` can address it.")
@click.option("--allow", metavar="GLOB", multiple=True, help="Accept only such sources or senders.")
@click.option(
    "--inbound", type=options.choice("accept", "ask", "refuse"), help="With ask, messages are held."
)
@click.option(
    "--on-resume",
    type=options.choice("wake", "stage"),
    help="Whether waiting mail starts an agent's first turn.",
)
@options.wake_policy
@options.order
@click.option("--remind-after", type=options.WAIT, help="DING an agent again.  [default: 5m]")
@click.option("--alert-after", type=options.DURATION, help="Alert on unread mail.  [default: 1d]")
@click.option("--retain", metavar="DURATION", help="Then delete what is read, archived or gone.")
@click.option("--max-unread", type=int, help="Then refuse, for now.  [default: 100000]")
@click.option("--max-mail-burst", type=int, help="From one sender in 30s.  [default: 8]")
@click.option("--max-mail-unread", type=int, help="From one sender.  [default: 50]")
@click.option("--mail-repeat-gap", type=options.WAIT, help="For equal mail.  [default: 10s]")
@click.option("--max-thread-replies", type=int, help="With no 10m pause.  [default: 50]")
@options.json_flag
def add(name: str, as_json: bool, **settings: Any) -> None:
    """Create a recipient, or change the options given.

    An empty value, as in --exec '', takes away a transport, --supervisor, --dir, --allow, --retain
    or a wait such as --debounce. A message of high priority ends any such wait. A recipient with no
    transport pulls its messages with `dingbus wait` or `dingbus next`.
    """
    settings = options.given(settings)
    if "allow" in settings:
        settings["allow"] = list(filter(None, settings["allow"]))
    warnings: list[str] = []
    outcome, _, after = recipients.add(Store.open(), name, settings, warn=warnings.append)
    _report(after, outcome, as_json)
    # The rest is about this shell: its tmux server, its folder and its PATH.
    if settings.get("tmux") and after.host == host():
        from dingbus.workers.terminal import pane_address

        warnings += pane_address.declare(after)
    if settings.keys() & {"exec", "call", "notify_env", "acp"}:
        from dingbus.manifest import runnable

        warnings += runnable.warnings("recipients", after.name, after)
    for warning in warnings:
        output.warn(warning)


@recipient.command()
@options.json_flag
def ls(as_json: bool) -> None:
    """List the recipients."""
    listed = recipients.with_counts(Store.open())
    if as_json:
        for each, counts in listed:
            output.json_line({**each.to_json(), **counts.to_json()})
        return
    tables.show(
        ["NAME", "STATUS", "HOST", "DING", "UNREAD"],
        [
            [each.name, _status(each), each.host, each.transport or "none", f"{counts.unread:,}"]
            for each, counts in listed
        ],
        wrap=["NAME", "STATUS", "HOST"],
    )


@recipient.command()
@options.inbox_name
@options.json_flag
def show(name: str, as_json: bool) -> None:
    """Show a recipient's options and counts."""
    [(found, counts)] = recipients.with_counts(Store.open(), name)
    document = {**found.to_json(), **counts.to_json()}
    if as_json:
        output.json_line(document)
    else:
        output.fields((key, _for_people(key, value)) for key, value in document.items())


@recipient.command()
@click.argument("name")
@options.json_flag
def pause(name: str, as_json: bool) -> None:
    """Stop its DINGs. Messages are still accepted."""
    _report(recipients.set_status(Store.open(), name, "paused"), "paused", as_json)


@recipient.command()
@click.argument("name")
@options.json_flag
def resume(name: str, as_json: bool) -> None:
    """Let its DINGs go on."""
    _report(recipients.set_status(Store.open(), name, "active"), "resumed", as_json)


@recipient.command()
@click.argument("name")
@click.option("--successor", metavar="NAME", help="Forward its unread messages to this recipient.")
@options.json_flag
def retire(name: str, successor: str | None, as_json: bool) -> None:
    """Refuse new messages for it, and pass on the unread.

    Without a successor they become unavailable, and an alert is raised.
    """
    _report(recipients.retire(Store.open(), name, successor, warn=output.warn), "retired", as_json)


@recipient.command()
@click.argument("name")
@options.json_flag
def restore(name: str, as_json: bool) -> None:
    """Bring a retired recipient back, with its receipts."""
    _report(recipients.restore(Store.open(), name), "restored", as_json)


def _report(changed: Recipient, outcome: str, as_json: bool) -> None:
    successor = f"; its successor is {changed.successor}" if changed.successor else ""
    text = f"{outcome} {changed.name}{successor}"
    output.report({"outcome": outcome, **changed.to_json()}, text, as_json=as_json)


def _status(shown: Recipient) -> str:
    return f"{shown.status}, see {shown.successor}" if shown.successor else shown.status


def _for_people(key: str, value: Any) -> object:
    if isinstance(value, bool):
        return "yes" if value else None
    if isinstance(value, list):
        return " ".join(value)
    return as_typed(key, value)
