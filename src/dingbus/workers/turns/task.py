"""What a worker asks of a turn's keeper, and the lines of JSON with which the keeper answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# The first three end a turn, the fourth names its conversation, and the rest are for the trace.
News = Literal[
    "answer", "failure", "busy", "conversation", "started", "resumed", "anew", "denied", "permitted"
]


class TurnFailed(Exception):
    """The turn did not end well. The text is the cause."""


class CannotResume(TurnFailed):
    """The program gave up before it took up the conversation."""


class Busy(Exception):
    """Something else has the conversation just now."""


@dataclass(frozen=True)
class Task:
    program: str  # The module that drives it.
    command: str  # Only for the Agent Client Protocol.
    allows: bool  # Whether its requests for permission are granted.
    conversation: str | None
    prompt: str
    timeout: float
    lock_file: str
    lock_name: str


def tell(what: News, text: str = "") -> None:
    print(json.dumps([what, text]), flush=True)


def tell_conversation(task: Task, conversation: str) -> None:
    """As soon as it has begun, so that the attempt after a kill resumes it."""
    tell("conversation", conversation)
    if conversation == task.conversation:
        tell("resumed", conversation)
        return
    if task.conversation:
        tell("anew", f"{task.program} does not know {task.conversation}")
    tell("started", conversation)


def json_lines(on_line: Callable[[Any], None]) -> Callable[[bytes], None]:
    """A taker of output in pieces. A line that is no JSON, such as a warning, is passed over."""
    unfinished = bytearray()

    def take(chunk: bytes) -> None:
        unfinished.extend(chunk)
        if b"\n" not in chunk:
            return
        *lines, unfinished[:] = unfinished.split(b"\n")
        for line in lines:
            try:
                document = json.loads(line)
            except ValueError:
                continue
            on_line(document)

    return take
