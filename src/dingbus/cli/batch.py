"""`emit --batch`: envelopes in as JSON Lines or an array, and one answer for each, as it goes."""

import re
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, BinaryIO

import click

from dingbus.cli import json_stream, options
from dingbus.cli.json_stream import Text
from dingbus.cli.render import output
from dingbus.errors import DingbusError, or_refusal
from dingbus.model.envelope import ValidEnvelope, from_json
from dingbus.model.validation import parse_json
from dingbus.operations import events
from dingbus.spool.outcome import Outcome
from dingbus.spool.submitter import Submitter
from dingbus.store.backend.store import Store


def emit_batch(
    recipients: Sequence[str],
    defaults: Mapping[str, Any],
    file: BinaryIO | None,
    *,
    wait: float | None,
    await_: float | None,
    via: Submitter,
    as_json: bool,
) -> int:
    """Returns the highest exit status among the lines, so 75 if any is worth another try.

    With `await_`, all are stored before the first answer, so that no event waits for a result.
    """
    if len(recipients) > 1:
        raise click.UsageError("With --batch, name at most one recipient, as the lines' default.")
    if recipients:
        defaults = {**defaults, "recipient": recipients[0]}
    if (stream := file or options.piped_input()) is None:
        raise click.UsageError(
            "--batch reads JSON Lines or a JSON array from a pipe or from --file."
        )
    store = Store.open()
    arrived: list[Text] = []
    to_await: list[Outcome] = []
    status = 0

    def accept_arrived() -> None:
        nonlocal status
        if not arrived:
            return
        items = [or_refusal(_envelope, text, defaults) for text in arrived]
        try:
            outcomes = events.emit_checked(store, items, via=via, wait=wait)
        except DingbusError as refusal:
            outcomes = [refusal if isinstance(item, dict) else item for item in items]
        placed = list(map(_with_its_place, arrived, outcomes))
        if await_ is None:
            status = max(status, _answer(placed, as_json))
        else:
            to_await.extend(placed)
        arrived.clear()

    for text in json_stream.texts(stream, before_reading=accept_arrived):
        arrived.append(text)
    accept_arrived()
    if await_ is not None:
        from dingbus.cli.render import results

        return results.await_each(to_await, await_, as_json=as_json)
    return status


def _answer(outcomes: Sequence[Outcome], as_json: bool) -> int:
    status = 0
    for outcome in outcomes:
        if isinstance(outcome, DingbusError):
            status = max(status, outcome.exit_status)
            output.refusal(outcome, as_json=as_json)
        else:
            output.receipt(outcome, as_json=as_json)
    sys.stdout.flush()
    return status


def _with_its_place(text: Text, outcome: Outcome) -> Outcome:
    return _placed(text, outcome) if isinstance(outcome, DingbusError) else outcome


def _envelope(text: Text, defaults: Mapping[str, Any]) -> ValidEnvelope:
    if isinstance(text.content, DingbusError):
        raise text.content
    return from_json(parse_json(text.content), defaults)


def _placed(text: Text, error: DingbusError) -> DingbusError:
    def in_the_stream(match: re.Match[str]) -> str:
        """The parser counts from the start of the text."""
        if match[1] == "1":
            return f"at byte {match[2]} of the envelope."
        return f"at line {text.line + int(match[1]) - 1} column {match[2]}."

    cause = re.sub(r"at line (\d+) column (\d+)\.$", in_the_stream, error.message)
    place = {"line": text.line, **({"item": text.item} if text.item else {})}
    heading = ", ".join(f"{unit} {number}" for unit, number in place.items()).capitalize()
    placed = copy(error)  # Of its own class, for the exit status.
    placed.message, placed.details = f"{heading}: {cause}", {**error.details, **place}
    return placed
