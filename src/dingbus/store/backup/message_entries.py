"""The lines of an export that hold a message."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    model_validator,
)

from dingbus.model import bodies, limits
from dingbus.model.envelope import Priority
from dingbus.model.message import STATES, Fact, Message
from dingbus.model.option_types import Identifier, Name
from dingbus.model.result import Status
from dingbus.store.backup.values import Id, Millis, Model, Time, Whole
from dingbus.store.records import Record

_CAUSES = (
    "(mail-)?(failed|ignored|expired|unavailable)"
    "|orphaned|retired|stranded|held|failing|recovered|broken"
)


def _check_state(state: str) -> str:
    if state not in STATES:
        raise ValueError(f"must be one of {', '.join(STATES)}")
    return state


def _bytes_of(text: str | None, base64: str | None) -> bytes:
    return bodies.from_base64(base64 or "") if text is None else text.encode()


class HistoryFact(Model):
    what: Annotated[str, Field(pattern="^[a-z-]+$")]
    at: Time
    detail: Annotated[str, Field(pattern="^[^\x1e\x1f]+$")] | None = None


class ResultMark(Model):
    status: Status
    at: Millis
    size: Whole | None = None
    held_as: Id | None = None


class Marks(Model):
    """What the rules remember of a message (lua/message.lua). Unknown ones are kept."""

    model_config = ConfigDict(extra="allow")

    withheld: Literal[True] | None = None
    approved: Literal[True] | None = None
    no_wake: Literal[True] | None = None
    taken: Literal[True] | None = None
    taker: Identifier | None = None
    lease: Whole | None = None
    leads: Literal[True] | None = None
    released: Literal[True] | None = None
    releases: Whole | None = None
    ignored: Literal[True] | None = None
    stranded: Literal[True] | None = None
    reminders: Whole | None = None
    waiting_since: Millis | None = None
    waited: Whole | None = None
    waited_before: Whole | None = None
    copied: Literal[True] | None = None
    replays: Whole | None = None
    replayed_at: Millis | None = None
    result: ResultMark | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.replays is None) != (self.replayed_at is None):
            raise ValueError("replays and replayed_at go together")
        return self


class Options(Model):
    """Those that most messages lack. Unknown ones are kept."""

    model_config = ConfigDict(extra="allow")

    appears_at: Millis | None = None
    group: Identifier | None = None
    original: Id | None = None


class Traced(Model):
    """A message without its body."""

    id: Id
    recipient: Name
    source: Identifier
    event_id: Identifier
    subject: str
    state: Annotated[str, AfterValidator(_check_state)]
    delivery: Literal["queued", "attempted", "delivered", "failed"]
    attempts: Whole
    priority: Priority
    thread: Id
    created_at: Time
    expires_at: Time | None = None
    history: list[HistoryFact]
    marks: Marks | None = None  # Version 1 has none.
    options: Options | None = None

    @staticmethod
    def fields_of(record: Record) -> dict[str, Any]:
        fields = {name: getattr(record.message, name) for name in _MESSAGE_FIELDS}
        history = [
            {"what": fact.what, "at": fact.at, "detail": fact.detail or None}
            for fact in record.history
        ]
        return {
            **fields,
            "history": history,
            "marks": record.marks,
            "options": record.options or None,
        }

    def record(self, size: int = 0) -> Record:
        return Record(
            Message(size=size, **{name: getattr(self, name) for name in _MESSAGE_FIELDS}),
            [Fact(fact.what, fact.at, fact.detail or "") for fact in self.history],
            self.marks.model_dump(exclude_none=True) if self.marks else {},
            self.options.model_dump(exclude_none=True) if self.options else {},
        )


_MESSAGE_FIELDS = Traced.model_fields.keys() - {"history", "marks", "options"}


class MessageEntry(Traced):
    type: Literal["message"] = "message"
    supersede: Identifier | None = None
    handed_in_at: Millis | None = None  # What `supersede` compares, where it is not created_at.
    place_in_line: Whole | None = None  # Only while it awaits a DING. The lowest goes first.
    taken_at: Millis | None = None  # Other turns of its agent pass it over for a while.
    body: str | None = None
    body_base64: str | None = None
    result_body: str | None = None
    result_body_base64: str | None = None

    def content(self) -> bytes:
        return _bytes_of(self.body, self.body_base64)

    def result_content(self) -> bytes:
        return _bytes_of(self.result_body, self.result_body_base64)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.body is None) == (self.body_base64 is None):
            raise ValueError("A message has either body or body_base64")
        if len(self.content()) > limits.BODY_BYTES:
            raise ValueError(f"The body is over the limit of {limits.BODY_BYTES // 2**20} MiB")
        if self.state == "scheduled" and not (self.options and self.options.appears_at):
            raise ValueError("A scheduled message has options.appears_at")
        result = self.marks and self.marks.result
        if len(self.result_content()) != ((result and result.size) or 0):
            raise ValueError("marks.result.size is the length of result_body in bytes")
        if result and self.state != "archived":
            raise ValueError("Only an archived message has a result")
        if self.place_in_line is not None and self.state != "unread":
            raise ValueError("Only an unread message has a place_in_line")
        return self


class PendingAlertEntry(Model):
    """A cause whose alert is still to be raised, with its message as it was then."""

    type: Literal["trouble"] = "trouble"
    cause: Annotated[str, Field(pattern=f"^({_CAUSES}):[A-Za-z0-9._-]+:[0-9]+$")]
    message: Traced | None = None
