"""`dingbus logs`"""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import chain

import click

from dingbus import settings
from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.errors import Refused, or_refusal
from dingbus.model.text import decode
from dingbus.model.validation import parse_json
from dingbus.runtime import log_file


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing new lines.")
@click.option(
    "-n", "--lines", type=click.IntRange(0, 10**6), metavar="N", help="Only the last N so far."
)
@options.json_flag
def logs(follow: bool, lines: int | None, as_json: bool) -> None:
    """Show what `dingbus up` and its handlers printed on this host."""
    path = log_file.LogFile(settings.usable_home()).path
    if not (follow or path.parent.exists()):
        raise Refused(
            "no_log",
            f"There is no {path}, since `dingbus up` has not run with this home. "
            "A role that is started by itself logs to its standard error.",
        )
    if follow:
        output.end_with_reader()
    found: Iterator[bytes | None] = log_file.lines(path, follow=follow)
    if lines is not None:
        found = chain(deque(iter(found.__next__, None), lines), [None], found)
    for line in found:
        if line is None:
            sys.stdout.flush()
        elif not as_json:
            output.line(decode(line).rstrip("\r\n"))
        elif isinstance(document := or_refusal(parse_json, line), dict) and "fact" in document:
            output.json_line(document)
        else:
            output.json_line({"line": decode(line).rstrip("\r\n")})
