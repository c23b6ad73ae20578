"""`emit --batch`: envelopes in as JSON Lines, and one answer per line out, as it goes."""

import codecs
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import click

from dingbus.cli import options, output
from dingbus.cli.emitter import Emitter, show
from dingbus.envelope import ValidEnvelope, from_json
from dingbus.errors import DingbusError, InvalidInput
from dingbus.validation import parse_json

_LONGEST_LINE = 64 * 1024 * 1024
_READ_BYTES = 256 * 1024


def emit_batch(
    recipients: Sequence[str],
    defaults: Mapping[str, Any],
    file: BinaryIO | None,
    *,
    wait: float | None,
    spool: bool,
    as_json: bool,
) -> int:
    """Returns the highest exit status among the lines, so 75 if any is worth another try."""
    if len(recipients) > 1:
        raise click.UsageError("With --batch, name at most one recipient, as the lines' default.")
    if recipients:
        defaults = {**defaults, "recipient": recipients[0]}
    if (stream := file or options.piped_input()) is None:
        raise click.UsageError("--batch reads JSON Lines from a pipe or from --file.")
    emitter = Emitter(may_spool=spool)
    status = 0
    for lines in _numbered_lines(stream):
        outcomes = emitter.admit_each([_envelope(line, defaults) for _, line in lines])
        emitter.wait_for_dings(outcomes, wait)
        for (number, _), outcome in zip(lines, outcomes, strict=True):
            if isinstance(outcome, DingbusError):
                status = max(status, outcome.exit_status)
                output.refusal(_on_line(number, outcome), as_json=as_json)
            else:
                show(outcome, as_json=as_json)
        sys.stdout.flush()
    return status


def _envelope(line: bytes | None, defaults: Mapping[str, Any]) -> ValidEnvelope | DingbusError:
    if line is None:
        return InvalidInput(
            "body_too_large", f"The line is over the limit of {_LONGEST_LINE // 2**20} MiB."
        )
    try:
        return from_json(parse_json(line), defaults)
    except DingbusError as refusal:
        return refusal


def _on_line(number: int, error: DingbusError) -> DingbusError:
    message = f"Line {number}: {error.message}"
    return DingbusError(error.code, message, **error.details, line=number)


def _numbered_lines(stream: BinaryIO) -> Iterator[list[tuple[int, bytes | None]]]:
    """The lines that have arrived so far, without the blank ones. None is one that is too long."""
    number, unfinished = 0, bytearray()
    while True:
        chunk = os.read(stream.fileno(), _READ_BYTES)
        *ends, rest = (chunk or b"\n").split(b"\n")
        lines: list[tuple[int, bytes | None]] = []
        for end in ends:
            number += 1
            line, unfinished = bytes(unfinished) + end, bytearray()
            if len(line) > _LONGEST_LINE:
                lines.append((number, None))
            elif line.removeprefix(codecs.BOM_UTF8).strip():
                lines.append((number, line))
        if len(unfinished) <= _LONGEST_LINE:
            unfinished += rest
        if lines:
            yield lines
        if not chunk:
            return
