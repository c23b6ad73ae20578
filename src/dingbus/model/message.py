"""What a reader gets: messages and their histories."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from dingbus.model import bodies
from dingbus.model.envelope import Priority
from dingbus.model.names import ALERT_PREFIX, MAIL_PREFIX
from dingbus.model.result import Result
from dingbus.model.text import decode
from dingbus.model.times import format_time, from_millis
from dingbus.model.wake_policy import Wait, wait_to_json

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


class LaneWait(NamedTuple):
    """What a DING waits for among those that go side by side. Nobody knows until when."""

    reason: Literal["group", "concurrency"]
    behind: str | None = None  # The id of the message at the front of its group.

    @property
    def in_words(self) -> str:
        if self.reason == "concurrency":
            return "one of those under way to end (concurrency)"
        return f"its group, which is at message {self.behind}" if self.behind else "its group"


@dataclass(slots=True)
class Trace:
    """A message and what became of it, oldest fact first."""

    message: Message
    history: list[Fact]
    wait: Wait | None = None  # What its recipient's wake policy makes its DING wait for.
    lane_wait: LaneWait | None = None

    @property
    def waits_for(self) -> str | None:
        wait = self.wait or self.lane_wait
        return wait.reason if wait else None

    @property
    def waits_until(self) -> datetime | None:
        return from_millis(self.wait.until) if self.wait else None

    def to_json(self) -> dict[str, Any]:
        history = [fact.to_json() for fact in self.history]
        wait = wait_to_json(self.wait)
        if self.lane_wait:
            wait |= {"waits_for": self.lane_wait.reason, "waits_behind": self.lane_wait.behind}
        return {**self.message.to_json(), **wait, "history": history}
