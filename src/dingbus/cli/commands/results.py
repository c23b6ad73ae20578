"""`done`, `fail` and `await`."""

from typing import BinaryIO

import click

from dingbus.cli import options
from dingbus.cli.render import output, results
from dingbus.model.result import Status
from dingbus.operations import results as operations
from dingbus.store.backend.store import Store


def _command_for(name: str, status: Status, summary: str) -> click.Command:
    @click.command(name, help=f"{summary}\n\nIt archives the message. The first result stands.")
    @options.message_id
    @click.option("--body", help="What came of it.")
    @click.option("--file", type=click.File("rb"), help="Or read that from a file; - for stdin.")
    @options.json_flag
    def command(message_id: str, body: str | None, file: BinaryIO | None, as_json: bool) -> None:
        # In a loop over ids, or in a handler, standard input is someone else's.
        content = b"" if body is None and file is None else options.read_body(body, file)
        message = operations.finish(Store.open(), message_id, status, content)
        output.report(message.to_json(), f"{status} {message.id}", as_json=as_json)

    return command


done = _command_for("done", "done", "Say that a message's work is done.")
fail = _command_for("fail", "failed", "Say that a message's work has failed.")


@click.command("await")
@options.message_id
@click.option("--timeout", type=options.WAIT, help="Then exit 1.  [default: wait for ever]")
@options.json_flag
def await_(message_id: str, timeout: float | None, as_json: bool) -> int:
    """Wait for a message's result, and print its body.

    It exits 0 for done. It exits 1, and says why, if the work failed, the DING ran out of attempts,
    the message is gone or the time is up.
    """
    store = Store.open(timeout=results.SECONDS_FOR_REDIS)
    message, lack = operations.wait_for(store, message_id, timeout, whole=as_json)
    if as_json:
        output.json_line(message.to_json())
    elif message.result:
        results.show_body(message.result)
    return results.conclude(message.id, message.result, lack)
