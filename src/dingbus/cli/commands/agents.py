"""Connecting coding agents: their hooks, and the MCP server."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.errors import RedisAway
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory


@click.command()
@click.argument("program", type=options.choice("claude", "codex", "pi"))
@options.acting_as
@click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="The folder in which the agent is started.  [default: this one]",
)
@click.option(
    "--on-resume",
    type=options.choice("wake", "stage"),
    help="Whether waiting mail starts its first turn, or waits for a prompt.  [default: wake]",
)
@click.option(
    "--when-away",
    type=options.choice("wait", "start"),
    help="Whether mail waits for a session, or a worker starts the agent.  [default: wait]",
)
@click.option("--concurrency", type=int, help="Started turns at once, one a group.  [default: 1]")
@click.option("--timeout", type=options.WAIT, help="For a started turn.  [default: 1h]")
@options.wake_policy
@options.order
@click.option("--print", "prints", is_flag=True, help="Print the hooks, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the hooks out. The inbox stays.")
@options.json_flag
def connect(
    program: str,
    name: str,
    folder: Path,
    prints: bool,
    remove: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Make Claude Code, Codex or pi a recipient that wakes on mail.

    The hooks go into .claude/settings.local.json in the folder, or into Codex's hooks.json.
    Everything else in that file is kept. pi gets the extension .pi/extensions/dingbus.ts.
    """
    from dingbus.agents.links import Link

    if prints and remove:
        raise click.UsageError("Choose one of --print and --remove.")
    link = Link(program, name, folder)
    if prints:
        if program == "pi":
            print(json.dumps({"extension": link.extension()}) if as_json else link.extension())
        else:
            print(json.dumps({"hooks": link.hooks()}, indent=None if as_json else 2))
        output.note(f"Nothing was changed. Without --print, this goes into {link.file}.")
        return
    store = Store.open()
    warnings: list[str] = []
    if remove:
        outcome = "removed" if link.remove(store) else "unchanged"
    else:
        has_changed = link.make(store, options.given(settings), warnings.append)
        outcome = "connected" if has_changed else "unchanged"
    document = {"outcome": outcome, "recipient": name, "settings": str(link.file)}
    output.report(document, f"{outcome} {name} in {link.file}", as_json=as_json)
    for warning in warnings:
        output.warn(warning)
    if not remove:
        for step in link.next_steps(store):
            output.note(step)


@click.command()
@options.acting_as
def mcp(name: str) -> None:
    """Serve one recipient's inbox to an agent, over MCP."""
    from dingbus.agents.mcp_over_http import load_tools
    from dingbus.operations.parties import Party
    from dingbus.store.backend.async_store import AsyncStore

    tools = load_tools()
    store = Store.open()
    # A wrong name fails at once, but a Redis that is away must not cost the agent its tools.
    with suppress(RedisAway):
        directory.require_live(store, name)
    tools.server_for(AsyncStore.beside(store), Party(name)).run()
