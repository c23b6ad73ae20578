"""`emit`: one event, for one recipient or several."""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import click

from dingbus.cli import options
from dingbus.cli.render import output
from dingbus.errors import DingbusError
from dingbus.model import envelope_schema, limits  # noqa: F401 - quicker here, see cli/garbage.py
from dingbus.model.envelope import body_too_large
from dingbus.model.receipt import Receipt
from dingbus.operations import events
from dingbus.spool.outcome import Spooled
from dingbus.spool.submitter import Policy, Submitter
from dingbus.store.backend.store import Store


class _Emit(options.TakesCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A forgotten `--` before `df -h` would print the help, store nothing and exit 0.
        if "-h" in args and "--" not in args and not ctx.resilient_parsing:
            given, _, _ = self.make_parser(ctx).parse_args(list(args))
            names, help_flag = given.get("recipients"), self.get_help_option(ctx)
            asks_for_help = help_flag and help_flag.name in given
            if asks_for_help and "event_id" in given and isinstance(names, tuple) and names[1:]:
                ctx.fail("-h is not expected here. Put `--` before a command.")
        return super().parse_args(ctx, args)


@click.command(cls=_Emit)
@click.argument("recipients", nargs=-1)
@click.option("--source", help="The producer's name, as systemd:nightly-backup.")
@click.option("--event-id", help="What names this event within the source; the same on a retry.")
@options.content
@click.option("--supersede", metavar="KEY", help="Replace the source's unread messages with KEY.")
@click.option(
    "--on-conflict",
    type=options.choice("refuse", "keep-first"),
    help="If the event was stored with other content: refuse (the default), or keep the first.",
)
@click.option("--wait", type=options.WAIT, help="Wait this long for the DING, as 1.5s.")
@options.await_
@click.option("--batch", is_flag=True, help="Read JSON Lines or an array; flags give defaults.")
@click.option("--spool", is_flag=True, help="If Redis is away, keep the event on disk for later.")
@options.json_flag
def emit(
    recipients: tuple[str, ...],
    command: list[str],
    body: str | None,
    file: BinaryIO | None,
    wait: float | None,
    await_: float | None,
    batch: bool,
    spool: bool,
    as_json: bool,
    **fields: Any,
) -> int:
    """Put one event into each recipient's inbox, exactly once.

    The body is standard input. With `-- CMD`, it is the output of CMD, which runs only if the
    event is new; if CMD fails, nothing is stored.
    """
    fields = options.given(fields)
    if command and (batch or body is not None or file):
        raise click.UsageError("`-- CMD` makes the body: leave out --body, --file and --batch.")
    via = Submitter(Policy(spools=spool), output.warn)
    if batch:
        from dingbus.cli.batch import emit_batch

        if body is not None:
            fields["body"] = options.read_body(body, None)
        return emit_batch(
            recipients, fields, file, wait=wait, await_=await_, via=via, as_json=as_json
        )

    if not recipients:
        raise click.UsageError("Name at least one recipient.")
    if not {"source", "event_id"} <= fields.keys():
        raise click.UsageError(
            "Give --source and --event-id: together they name the event, so that a retry makes "
            "no second message."
        )
    envelopes = events.envelopes_for(recipients, fields)  # Before any input is waited for.
    store = Store.open()
    if not command:
        fields["body"] = options.read_body(body, file)
    elif all(known := store.run(via.peek(envelopes))):
        receipts = list(filter(None, known))
        events.await_dings(store, receipts, wait)
        return _show(receipts, await_, as_json)
    else:
        # A command's output differs from run to run, so the first to arrive stands.
        fields.update(body=_output_of(command), on_conflict="keep-first")
    return _show(events.emit(store, recipients, via=via, wait=wait, **fields), await_, as_json)


def _show(receipts: Sequence[Receipt | Spooled], await_: float | None, as_json: bool) -> int:
    if await_ is not None:
        from dingbus.cli.render import results

        return results.await_each(receipts, await_, as_json=as_json)
    for receipt in receipts:
        output.receipt(receipt, as_json=as_json)
    return 0


def _output_of(command: list[str]) -> bytes:
    import subprocess

    from dingbus.runtime import programs
    from dingbus.runtime.pipes import LEFT_OPEN, Pipes

    # Whoever reads our standard error would wait for all who inherit it.
    kind = os.fstat(sys.stderr.fileno()).st_mode
    try:
        process = subprocess.Popen(
            command,
            stdin=options.piped_input() or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind) else None,
        )
    except OSError as error:
        cause = programs.cannot_start(command) or error.strerror
        raise _command_failed(f"{command[0]} could not be run ({cause})") from None
    content = bytearray()
    with process:
        pipes = Pipes(process, on_errors=_pass_on)
        for chunk in pipes.until_exit():
            content += chunk
            if len(content) > limits.BODY_BYTES:
                process.kill()
                raise body_too_large()
        if process.returncode == 0 and pipes.is_output_open:
            output.warn(f"{command[0]} has ended, but {LEFT_OPEN}.")
    if (status := process.returncode) == 0:
        return bytes(content)
    ending = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
    damage = programs.damaged_script(command, status)
    raise _command_failed(f"{command[0]} {ending}" + (f" ({damage})" if damage else ""))


def _pass_on(errors: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), errors)


def _command_failed(cause: str) -> DingbusError:
    return DingbusError("command_failed", f"{cause}, so nothing was stored. Fix it and emit again.")
