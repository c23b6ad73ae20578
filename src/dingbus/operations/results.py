"""Saying what came of a message, and waiting to hear it.

A caller that acts as one recipient gives it as `owner`. It can finish the messages to it, and
await those to it or from it. Any other answers as an unknown one does.
"""

import time
from collections.abc import Iterable

from dingbus.errors import DingbusError, Refused, TryAgain
from dingbus.model.envelope import Body, checked_body
from dingbus.model.message import Message
from dingbus.model.receipt import Receipt
from dingbus.model.result import Result, Status
from dingbus.model.times import Duration, parse_wait
from dingbus.model.validation import checked
from dingbus.spool.outcome import Spooled
from dingbus.store.backend.steps import Pages, Steps, operation, paged_operation
from dingbus.store.inbox import browse
from dingbus.store.results import results, waits
from dingbus.store.results.waits import Awaited


@operation
def finish(
    message_id: str, status: Status, body: Body = b"", *, owner: str | None = None
) -> Steps[Message]:
    """`done` and `fail`."""
    return results.finish.steps(message_id, status, checked_body(body), owner=owner)


@operation
def wait_for(
    message_id: str, timeout: Duration | None, *, owner: str | None = None, whole: bool = False
) -> Steps[Awaited]:
    """`await`. It marks nothing. With `whole`, the message has its own body unless withheld."""
    seconds = None if timeout is None else checked("timeout", parse_wait, timeout)
    awaited = yield from waits.wait_for.steps(message_id, seconds, owner=owner)
    if whole:
        message = awaited.message
        message.body = yield from browse.excerpt.steps(message.id, message.size)
    return awaited


@operation
def result(message_id: str, timeout: Duration | None, *, owner: str | None = None) -> Steps[Result]:
    message, lack = yield from wait_for.steps(message_id, timeout, owner=owner)
    if message.result is None:
        raise lack or AssertionError("a lack of a result always has its reason")
    return message.result


@paged_operation
def await_receipts(
    receipts: Iterable[Receipt | Spooled], seconds: float
) -> Pages[DingbusError | None]:
    """Fill in each receipt in turn, all within `seconds`. Yields any lack of a result."""
    deadline = time.monotonic() + seconds
    for receipt in receipts:
        if isinstance(receipt, Spooled):
            yield [_is_spooled(receipt)]
        else:
            yield [(yield from _await_receipt(receipt, max(deadline - time.monotonic(), 0)))]


def _await_receipt(receipt: Receipt, seconds: float) -> Steps[DingbusError | None]:
    try:
        message, lack = yield from waits.wait_for.steps(receipt.message_id, seconds)
    except TryAgain as error:
        cause = f"Message {receipt.message_id} is stored, but its result is not known. {error}"
        return TryAgain(error.code, cause)
    except Refused as refusal:
        if refusal.code != "unknown_message":
            raise
        receipt.state = "purged"
        return waits.purged(receipt.message_id)
    receipt.state = lack.details["state"] if lack else message.state
    receipt.delivery, receipt.result = message.delivery, message.result
    return lack


def _is_spooled(spooled: Spooled) -> TryAgain:
    return TryAgain(
        "spooled",
        f"Event {spooled.event_id} is in the spool, so there is no message to await yet. "
        "Run the same command again once Redis is back.",
    )
