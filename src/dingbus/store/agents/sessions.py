"""One session of an agent, as its hooks report it, and the turn that it is in."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

from dingbus.model.message import Message
from dingbus.model.names import name_key
from dingbus.store import keys, records
from dingbus.store.backend.steps import Steps, command, operation, script
from dingbus.store.backend.store import Store
from dingbus.store.delivery import rulings
from dingbus.store.inbox import inbox

Report = Literal["shown", "finished", "failed", "closed"]
Step = Literal["opens", "takes_over", "goes_on"]


@dataclass(frozen=True)
class Look:
    """What a waiting hook does next. With no `unread` and no `pause`, it waits for more mail."""

    unread: int = 0
    pause: float = 0
    at: int = 0
    patience: float = math.inf  # How long the wake policy lets it wait for more mail.


@operation
def add_to_turn(message_id: str, session_id: str = "") -> Steps[bool]:
    """Have a running turn of its recipient mark it read on finishing. Says whether there is one."""
    return bool((yield from script("agents/add_to_turn", inbox.check_id(message_id), session_id)))


@operation
def open_processes(recipient_key: str) -> Steps[dict[str, str]]:
    """The process of each open session that has named one."""
    record = json.loads((yield from command("HGET", keys.AGENTS, recipient_key)) or "{}")
    known = record.get("sessions") or {}
    return {key: each["process"] for key, each in known.items() if "process" in each}


@dataclass(frozen=True)
class Session:
    store: Store
    recipient: str
    id: str
    program: str = ""
    process: str = ""  # The one that it lives in, if it has no waiter to show that it lives.

    def prompt(
        self, turn: str, *, is_ding: bool, is_one_shot: bool, room: int, overhead: int
    ) -> tuple[list[Message], int]:
        """The notices for a prompt, and how many more are waiting."""
        reply = self._run(
            "prompt", turn, is_ding=is_ding, is_one_shot=is_one_shot, room=room, overhead=overhead
        )
        stored, more = reply or ([], 0)
        return inbox.with_bodies(self.store, list(map(records.message_from, stored))), more

    def report(self, what: Report, turn: str = "") -> None:
        self._run(what, turn)

    def leave(self, token: str) -> None:
        """Close the session, unless it has been resumed and has another waiter by now."""
        self._run("closed", "", waiter=token)

    def bury(self, process: str) -> None:
        """Close the session, unless it has been resumed in another process by now."""
        self._run("closed", "", dead=process)

    def listen(self, token: str, step: Step, *, age: float = 0) -> Look | None:
        """None once this waiter, which began `age` seconds ago, is no longer needed."""
        look = ("agents/listen", name_key(self.recipient), self.id, token, round(age * 1000))
        outcome, *values = self.store.run(script(*look, step))
        if outcome == b"ask":
            ruling = rulings.rule_on(values[0])
            if not ruling.is_noted:
                answer = json.dumps(ruling.to_json())
                outcome, *values = self.store.run(script(*look, "goes_on", answer))
            if ruling.wait and outcome in (b"ask", b"wait"):
                return Look(
                    at=ruling.asked_at, patience=(ruling.wait.until - ruling.asked_at) / 1000
                )
        if outcome == b"leave":
            return None
        if outcome == b"ring":
            return Look(unread=values[0])
        return Look(pause=values[0] / 1000, at=values[1])

    def _run(self, what: str, turn: str, **details: Any) -> Any:
        if self.program:
            details["program"] = self.program
        if self.process:
            details["process"] = self.process
        report = json.dumps({"what": what, "turn": turn, **details})
        return self.store.run(script("agents/session", name_key(self.recipient), self.id, report))
