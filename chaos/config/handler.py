"""Runs inside the workers, and writes down each DING where no fault can take it back."""

import json
import os
import re
import signal
import time

from dingbus import Message

# One write to a file in append mode, so that processes neither mix nor cut their lines.
_FILE = os.open("/dings/seen.jsonl", os.O_WRONLY | os.O_APPEND)


def record(message: Message, *began: float) -> None:
    seen = [message.id, message.recipient, message.source, message.event_id, message.text]
    os.write(_FILE, json.dumps([*seen, time.time(), *began]).encode() + b"\n")


def record_slowly(message: Message) -> None:
    """So that a backlog lasts through many faults."""
    time.sleep(0.002)
    record(message)


def fail_or_record_slowly(message: Message) -> None:
    """Calls of unequal length, and retries, would each let a later message overtake."""
    began, number = time.time(), int(message.event_id)
    time.sleep(number % 5 * 0.03)
    if message.attempts == 1 and number % 23 == 0:
        raise RuntimeError("not at the first attempt")
    record(message, began)


def ignore(messages: list[Message]) -> None:
    pass


def crash_or_record(message: Message) -> None:
    if message.attempts == 1:
        match int(message.event_id) % 30:
            case 3:
                re.match("(a+)+$", "a" * 100 + "!")
            case 1 | 11 | 21:
                os._exit(1)
            case 6 | 16 | 26:
                os.kill(os.getpid(), signal.SIGKILL)
    record(message)
