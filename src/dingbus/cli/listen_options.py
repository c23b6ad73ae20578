"""What the commands that listen on a port share."""

import sys
from collections.abc import Callable
from typing import Any

import click

from dingbus import logs
from dingbus.cli import options
from dingbus.cli.render import output


def address_options(*, port: int) -> Callable[[options.F], options.F]:
    return options.together(
        click.option(
            "--bind",
            default="127.0.0.1",
            metavar="ADDRESS",
            show_default=True,
            help="The address to listen on.",
        ),
        click.option(
            "--port",
            type=click.IntRange(0, 65535),
            default=port,
            metavar="N",
            show_default=True,
            help="0 takes a free one.",
        ),
    )


def report_ready(url: str, *, as_json: bool, **more: Any) -> None:
    shown = {key: ",".join(each) if isinstance(each, list) else each for key, each in more.items()}
    logs.info("ready", url=url, **shown)
    if as_json:
        output.json_line({"url": url, **more})
        sys.stdout.flush()
