"""How results look: the body on standard output, and all else on standard error."""

import sys
from collections.abc import Sequence

from dingbus.cli.render import output
from dingbus.errors import DingbusError
from dingbus.model.receipt import Receipt
from dingbus.model.result import Result
from dingbus.model.text import safe_line
from dingbus.operations import results
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.store.backend.store import Store

# A Redis that hangs must not stretch a time-out by much.
SECONDS_FOR_REDIS = 2


def show_body(result: Result, *, is_alone: bool = True) -> None:
    """Its exact bytes, unless a terminal or other lines need it to be text."""
    if is_alone and not sys.stdout.isatty():
        sys.stdout.buffer.write(result.body or b"")
    elif result.body:
        output.body(result.text)


def conclude(message_id: str | None, result: Result | None, lack: DingbusError | None) -> int:
    """Returns the exit status, and says why unless it is 0."""
    if lack:
        output.refusal(lack, as_json=False)
        return lack.exit_status
    if result and result.status == "failed":
        output.note(f"error: The result of message {message_id} is failed.")
        return 1
    return 0


def await_each(outcomes: Sequence[Outcome], seconds: float, *, as_json: bool) -> int:
    """`--await`: an answer for each, in order. Returns the highest exit status."""
    receipts = [each for each in outcomes if not isinstance(each, DingbusError)]
    is_alone = len(outcomes) == 1
    if not as_json:  # Now, since they say why the wait may be long.
        if is_alone and receipts:
            output.note(safe_line(output.summary_of(receipts[0])))
        for warning in dict.fromkeys(warning for each in receipts for warning in each.warnings):
            output.warn(warning)
    lacks, status = (
        results.await_receipts(Store.open(timeout=SECONDS_FOR_REDIS), receipts, seconds),
        0,
    )
    for each in outcomes:
        if isinstance(each, DingbusError):
            output.refusal(each, as_json=as_json)
            status = max(status, each.exit_status)
        else:
            status = max(status, _answer(each, next(lacks), is_alone, as_json))
        sys.stdout.flush()
    return status


def _answer(
    receipt: Receipt | Spooled, lack: DingbusError | None, is_alone: bool, as_json: bool
) -> int:
    result = receipt.result if isinstance(receipt, Receipt) else None
    if as_json:
        output.json_line({**receipt.to_json(), "result": result and result.to_json()})
    else:
        if not is_alone:
            output.line(output.summary_of(receipt))
        if result:
            show_body(result, is_alone=is_alone)
    return conclude(receipt.message_id, result, lack)
