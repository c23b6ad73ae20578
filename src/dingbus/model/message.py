"""What a reader gets: messages and their histories."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dingbus.model import bodies
from dingbus.model.envelope import Priority
from dingbus.model.names import ALERT_PREFIX, MAIL_PREFIX
from dingbus.model.result import Result
from dingbus.model.text import decode
from dingbus.model.times import format_time
from dingbus.model.wake_policy import REASONS

WAITING = ("scheduled", "held", "unread")
GONE = ("withdrawn", "superseded", "expired", "forwarded", "unavailable")
STATES = (*WAITING, "read", "archived", *GONE)

_FACTS = {
    "no-wake": "waits for the next turn, with no DING",
    "scheduled": "scheduled for later",
    "appeared": "its time came",
    "held": "held until it is approved",
    "inherited": "forwarded here from message {}",
    "attempted": "DING started on {}",
    "deferred": "DING put off: {}",
    "error": "DING did not arrive: {}",
    "delivered": "DING sent",
    "confirmed": "wake confirmed",
    "started": "the agent was started in the new conversation {}",
    "resumed": "the agent was started, and resumed conversation {}",
    "anew": "its conversation could not be resumed: {}",
    "denied": "the agent was refused permission for {}",
    "permitted": "the agent was given permission for {}",
    "failed": "no attempts left; `dingbus retry` starts again",
    "replayed": "the event came again and made no new message; replays so far: {}",
    "admitted": "admitted to invocation {}",
    "extended": "its taker keeps it for another {}",
    "released": "given back, so it is unread and free again",
    "reminded": "still unread, so a reminder is due",
    "ignored": "unread after every reminder, so an alert was raised",
    "stranded": "waited longer than alert_after, so an alert was raised",
    "superseded": "superseded by message {}",
    "forwarded": "forwarded as message {}",
    "replay-of": "a replay of message {}",
    "replayed-as": "replayed as message {}",
}


@dataclass(slots=True)
class Message:
    """A stored envelope. Listings leave `body` as None."""

    id: str
    recipient: str
    source: str
    event_id: str
    subject: str
    state: str
    delivery: str
    attempts: int
    priority: Priority
    thread: str
    created_at: datetime
    expires_at: datetime | None
    size: int
    body: bytes | None = None
    appears_at: datetime | None = None  # Only if it was scheduled.
    group: str | None = None
    result: Result | None = None

    @property
    def kind(self) -> Literal["event", "mail", "alert"]:
        if self.source.startswith(MAIL_PREFIX):
            return "mail"
        return "alert" if self.source.startswith(ALERT_PREFIX) else "event"

    @property
    def sender(self) -> str | None:
        return self.source.removeprefix(MAIL_PREFIX) if self.kind == "mail" else None

    @property
    def text(self) -> str:
        """The body as UTF-8, with any other bytes spelled out."""
        return decode(self.body or b"")

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "recipient": self.recipient,
            "kind": self.kind,
            "source": self.source,
            "event_id": self.event_id,
            "sender": self.sender,
            "subject": self.subject,
            "state": self.state,
            "delivery": self.delivery,
            "attempts": self.attempts,
            "priority": self.priority,
            "thread": self.thread,
            "created_at": format_time(self.created_at),
            "expires_at": self.expires_at and format_time(self.expires_at),
            "size": self.size,
            "appears_at": self.appears_at and format_time(self.appears_at),
            "group": self.group,
            "result": self.result and self.result.to_json(),
            **bodies.shown(self.body),
        }


@dataclass(slots=True)
class Fact:
    """One thing that was seen to happen to a message."""

    what: str
    at: datetime
    detail: str = ""

    @property
    def in_words(self) -> str:
        if self.what in _FACTS:
            return _FACTS[self.what].format(self.detail)
        return f"{self.what}: {self.detail}" if self.detail else self.what

    def to_json(self) -> dict[str, Any]:
        return {"what": self.what, "at": format_time(self.at), "detail": self.detail}


@dataclass(slots=True)
class Trace:
    """A message and what became of it, oldest fact first."""

    message: Message
    history: list[Fact]
    # While its DING waits: for a reason of the wake policy, for its `group` or for `concurrency`.
    waits_for: str | None = None
    waits_until: datetime | None = None  # Known only of the wake policy.
    waits_behind: str | None = None  # The id of the message at the front of its group.

    def to_json(self) -> dict[str, Any]:
        until = self.waits_until and format_time(self.waits_until)
        wait = {"waits_for": self.waits_for, "waits_until": until}
        if self.waits_for in ("group", "concurrency"):
            wait["waits_behind"] = self.waits_behind
        history = [fact.to_json() for fact in self.history]
        return {**self.message.to_json(), **wait, "history": history}


def wait_in_words(trace: Trace) -> str:
    """What its DING waits for."""
    if trace.waits_for == "concurrency":
        return "one of those under way to end (concurrency)"
    if trace.waits_for == "group":
        behind = trace.waits_behind
        return f"its group, which is at message {behind}" if behind else "its group"
    return REASONS[str(trace.waits_for)]
