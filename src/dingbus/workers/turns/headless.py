"""Running an agent that takes its prompt on standard input and prints events as lines of JSON."""

import math
import os
import re
from collections.abc import Callable
from typing import Any

from dingbus.runtime import commands
from dingbus.workers.turns.task import CannotResume, TurnFailed, json_lines

Event = dict[str, Any]


def run(command: list[str], prompt: str, on_event: Callable[[Event], None]) -> commands.Finished:
    return commands.run(
        command,
        env=os.environ,
        timeout=math.inf,  # The keeper has the clock.
        stdin=[prompt.encode()],
        on_output=json_lines(lambda line: on_event(line) if isinstance(line, dict) else None),
    )


def checked(conversation: str) -> str:
    """A client may write this id, and a program might take it for a path or a URL."""
    if not re.fullmatch(r"[\w-]+", conversation):
        raise CannotResume(f"{conversation!r} is not the id of a conversation")
    return conversation


def ended_early(program: str, finished: commands.Finished, *, has_begun: bool) -> TurnFailed:
    """For a program that gave no account of its turn. A kill says nothing of the conversation."""
    lines = finished.error_tail.splitlines()
    last_words = next((each for each in lines if each.startswith("Error")), "".join(lines[-1:]))
    cause = ": ".join(filter(None, [program, finished.describe(), last_words]))
    has_given_up = not has_begun and (finished.status or 0) > 0
    return CannotResume(cause) if has_given_up else TurnFailed(cause)
