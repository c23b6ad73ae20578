"""`hook`: what an agent runs at each event in its session, and so at every prompt."""

import sys
from typing import Any

import click

from dingbus.agents import hooks


# To an agent, the exit status 2 of a usage error means "block the prompt" or "wake up".
@click.command(
    hidden=True, context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
)
@click.argument("program", default="")
@click.option("--as", "name", default="")
@click.option("--home")
@click.option("--dir", "folder")
@click.option("--wait", "waits", is_flag=True)
def hook(**given: Any) -> int:
    """Handle the event on standard input. `dingbus connect` writes the calls to this."""
    return hooks.run(sys.stdin.buffer.read(), **given)
