"""Options and argument types that several commands share."""

import os
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import click

from dingbus.errors import InvalidInput
from dingbus.model import limits
from dingbus.model.envelope import body_too_large
from dingbus.model.times import parse_duration, parse_expiry, parse_time, parse_wait

F = TypeVar("F", bound=Callable[..., Any])


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[Any], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


DURATION = _Parsed("duration", parse_duration)
WAIT = _Parsed("duration", parse_wait)
TIME = _Parsed("time", parse_time)
EXPIRY = _Parsed("duration|time", parse_expiry)


def choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
inbox_name = click.argument("name", envvar="DINGBUS_AS")
any_inbox = click.argument("name", envvar="DINGBUS_AS", required=False)
acting_as = click.option(
    "--as", "name", metavar="NAME", envvar="DINGBUS_AS", required=True, help="The recipient."
)
message_id = click.argument("message_id", metavar="ID")
message_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)
await_ = click.option(
    "--await", "await_", type=WAIT, help="Wait this long for the result, and print it, as `await`."
)
content = together(
    click.option("--subject", help="One line that says what it is about."),
    click.option("--body", help="The body, instead of standard input."),
    click.option("--file", type=click.File("rb"), help="Read the body from this file."),
    click.option(
        "--priority",
        type=choice("low", "normal", "high"),
        help="High ends a DING's wait, and comes first in `next`.",
    ),
    click.option("--delay", type=DURATION, help="Let it appear only after this, as 2h."),
    click.option("--at", type=TIME, help="Or at this time, as '2027-01-04 09:00'."),
    click.option("--expires", type=EXPIRY, help="Expire it if unread this long, or at this time."),
    click.option("--group", metavar="KEY", help="Messages of one KEY go one at a time, in order."),
    click.option(
        "--no-wake", is_flag=True, help="No DING: it waits for the recipient's next turn."
    ),
)


wake_policy = together(
    click.option("--debounce", metavar="DURATION", help="DING once no message came for this long."),
    click.option(
        "--max-delay", metavar="DURATION", help="But after this at most.  [default: 10 debounces]"
    ),
    click.option("--max-wakes", metavar="N/DURATION", help="No more DINGs than this, as 6/1h."),
    click.option("--quiet", metavar="HH:MM-HH:MM", help="No DINGs in these hours, as 22:00-07:00."),
    click.option("--tz", metavar="ZONE", help="The time zone of --quiet.  [default: UTC]"),
)
order = click.option(
    "--order", type=choice("fifo", "priority"), help="Which DING goes first.  [default: fifo]"
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user typed, without the others' defaults."""
    context = click.get_current_context()
    return {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
    }


def read_body(text: str | None, file: BinaryIO | None) -> bytes:
    if text is not None and file is not None:
        raise InvalidInput("invalid_input", "Give the body once: --body or --file.")
    if text is not None:
        return os.fsencode(text)
    stream = file or piped_input()
    return read_within_limit(stream) if stream else b""


def piped_input() -> BinaryIO | None:
    """Standard input, unless it is a terminal, which is never waited on."""
    return None if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer


def read_within_limit(stream: BinaryIO) -> bytes:
    body = stream.read(limits.BODY_BYTES + 1)
    if len(body) > limits.BODY_BYTES:
        raise body_too_large()
    return body


class TakesCommand(click.Command):
    """A command that passes what follows `--` to its function, as `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" not in args:
            ctx.params["command"] = []
            return super().parse_args(ctx, args)
        split = args.index("--")
        ctx.params["command"] = args[split + 1 :]
        if not ctx.params["command"] and not ctx.resilient_parsing:
            ctx.fail("A command must follow `--`.")
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD ARG...]"]
