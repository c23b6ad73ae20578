"""Answering the questions that `delivery/rulings.lua` puts to the wake policy."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dingbus.model.wake_policy import Demand, Wait, WakePolicy
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, operation, script


@dataclass(frozen=True)
class Ruling:
    """With neither `wait` nor `error`, the DING may go."""

    asked_at: int
    grounds: str
    wait: Wait | None = None
    is_noted: bool = False  # The store knows of this wait, or has no need to.
    unruled_since: int | None = None
    waited: int = 0  # How much of the time since then was a wait.
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        document = {
            "asked_at": self.asked_at,
            "grounds": self.grounds,
            "wait_until": self.wait and self.wait.until,
            "unruled_since": self.unruled_since,
            "waited": self.waited,
            "error": self.error,
        }
        return {key: value for key, value in document.items() if value is not None}


def rule_on(question: Sequence[bytes]) -> Ruling:
    declaration, asked = map(json.loads, question)
    now, grounds, since = asked["now"], asked["grounds"], asked.get("unruled_since")
    demand = Demand(**asked["demand"])
    try:
        policy = WakePolicy.of(declaration)
        wait = policy.wait(demand, now)
    except (KeyError, ValueError) as error:  # Such as a zone that this host does not know.
        return Ruling(now, grounds, error=f"its wake policy cannot be read here: {error}")
    is_noted = wait and (wait.reason == "burst" or wait.until == asked.get("noted_until"))
    waited = policy.time_waited(demand, since or now, now)
    return Ruling(now, grounds, wait, bool(is_noted), since, waited)


def note(questions: Sequence[tuple[bytes, Sequence[bytes]]]) -> Steps[None]:
    """For a sweep, which must know how long DINGs have waited, and makes none."""
    answers = {key.decode(): rule_on(question).to_json() for key, question in questions}
    yield from script("delivery/note_rulings", json.dumps(answers))


@operation
def waits(names: Sequence[str]) -> Steps[list[Wait | None]]:
    """What the options of each recipient make its next DING wait for."""
    questions: list[Any] = []
    while page := names[len(questions) : len(questions) + keys.PAGE]:
        questions += yield from script("delivery/questions", *map(str.lower, page))
    found = (question and rule_on(question).wait for question in questions)
    return [wait if wait and wait.reason != "burst" else None for wait in found]
