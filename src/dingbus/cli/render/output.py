"""Printing for programs (JSON Lines) and for people (text that a terminal only displays)."""

import json
import os
import stat
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from dingbus.errors import DingbusError
from dingbus.model.receipt import Receipt
from dingbus.model.text import safe_block, safe_line
from dingbus.spool.outcome import Spooled

PIPE_CLOSED = 141  # As after SIGPIPE.


def end_with_reader() -> None:
    """For a command that follows: the next line, which would find the pipe closed, may not come."""
    import select
    import threading

    def watch() -> None:
        poll = select.poll()
        poll.register(1, select.POLLHUP)
        if poll.poll()[0][1] & (select.POLLERR | select.POLLHUP):
            os._exit(PIPE_CLOSED)

    if stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        threading.Thread(target=watch, daemon=True).start()


def json_line(document: Mapping[str, Any]) -> None:
    # ASCII only, so no control code gets through here either.
    sys.stdout.write(json.dumps(document) + "\n")


def line(text: str = "") -> None:
    block(safe_line(text))


def block(text: str) -> None:
    encoding = sys.stdout.encoding
    sys.stdout.write(safe_block(text).encode(encoding, "backslashreplace").decode(encoding) + "\n")


def body(text: str) -> None:
    block(text.replace("\r\n", "\n").removesuffix("\n"))


def report(document: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    if as_json:
        json_line(document)
    else:
        line(text)


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Labels and values in two columns, leaving out the empty values."""
    shown = [(label, value) for label, value in pairs if value not in (None, "")]
    width = max(len(label) for label, _ in shown)
    for label, value in shown:
        line(f"{label:<{width}}  {value}")


def local_time(instant: datetime, timespec: str = "seconds") -> str:
    return instant.astimezone().isoformat(timespec=timespec)


def note(text: str) -> None:
    sys.stdout.flush()
    print(safe_block(text), file=sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {safe_line(text)}")


def refusal(error: DingbusError, *, as_json: bool) -> None:
    if as_json:
        json_line(error.to_json())
    note(f"error: {error.message}")


def receipt(given: Receipt | Spooled, *, as_json: bool) -> None:
    if as_json:
        json_line(given.to_json())
        return
    line(summary_of(given))
    for warning in given.warnings:
        warn(warning)


def summary_of(given: Receipt | Spooled) -> str:
    waited = ""
    if isinstance(given, Receipt) and given.delivery:
        how = given.result.status if given.result else f"{given.state}, {given.delivery}"
        waited = f" ({how})"
    return f"{given.outcome} {given.message_id or given.event_id} for {given.recipient}{waited}"
