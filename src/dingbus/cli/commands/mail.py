"""Mail between recipients."""

from collections.abc import Callable
from typing import Any, BinaryIO

import click

from dingbus.cli import options
from dingbus.cli.render import output, results
from dingbus.model.receipt import Receipt
from dingbus.operations import mail
from dingbus.store.backend.store import Store
from dingbus.store.mail.mail import summary_of

_mail_options = options.together(
    click.option(
        "--as", "sender", metavar="NAME", envvar="DINGBUS_AS", required=True, help="The sender."
    ),
    options.content,
    click.option("--key", help="Sending again with this key makes no second copy."),
    click.option(
        "--wait",
        type=options.WAIT,
        default=f"{mail.SECONDS_TO_WAIT}s",
        show_default=True,
        help="Wait this long for the DING.",
    ),
    options.await_,
    options.json_flag,
)


@click.command()
@click.argument("to")
@_mail_options
def send(to: str, **given: Any) -> int:
    """Write to a recipient, by its name or by its folder.

    The body is standard input. It says `delivered` once the recipient has been woken, and
    otherwise `queued`.
    """
    return _post(mail.send, to, **given)


@click.command()
@options.message_id
@_mail_options
def reply(message_id: str, **given: Any) -> int:
    """Answer mail, in its thread. The answer is also its result, done.

    An event has no sender, so an answer to it is only its result.
    """
    return _post(mail.reply, message_id, **given)


def _post(
    post: Callable[..., Receipt],
    target: str,
    *,
    sender: str,
    key: str | None,
    body: str | None,
    file: BinaryIO | None,
    wait: float,
    await_: float | None,
    as_json: bool,
    **fields: Any,
) -> int:
    content = {**options.given(fields), "body": options.read_body(body, file)}
    wait = wait if await_ is None else 0
    receipt = post(Store.open(), target, sender=sender, key=key, wait=wait, **content)
    if await_ is not None:
        return results.await_each([receipt], await_, as_json=as_json)
    output.report(receipt.to_json(), summary_of(receipt), as_json=as_json)
    if not as_json:
        for warning in receipt.warnings:
            output.warn(warning)
    return 0
