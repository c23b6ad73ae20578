"""The export format: one model for each type of line. docs/storage.md describes it for users."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from dingbus.model import bodies, limits
from dingbus.model.envelope import Priority
from dingbus.model.expectation import Declared
from dingbus.model.message import STATES, Fact, Message
from dingbus.model.names import check_source
from dingbus.model.option_types import Identifier, Name, Variable
from dingbus.model.recipient import Recipient
from dingbus.model.result import Status
from dingbus.model.source import Source
from dingbus.model.templates import check_template
from dingbus.store.backup.values import Id, Millis, Model, Time, Whole
from dingbus.store.expectations.state import Stage, State
from dingbus.store.records import Record
from dingbus.store.sources.state import Outcome

VERSION = 2

_CAUSES = (
    "(mail-)?(failed|ignored|expired|unavailable)"
    "|orphaned|retired|stranded|held|failing|recovered|broken"
)

Expression = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION_CHARACTERS)]


def _check_state(state: str) -> str:
    if state not in STATES:
        raise ValueError(f"must be one of {', '.join(STATES)}")
    return state


def _keep_dir(fields: Any, validate: ValidatorFunctionWrapHandler) -> Recipient:
    # The path is on the recipient's host, so this host's links must not resolve it.
    recipient: Recipient = validate(fields)
    return recipient.model_copy(update={"dir": dict(fields).get("dir")})


def _bytes_of(text: str | None, base64: str | None) -> bytes:
    return bodies.from_base64(base64 or "") if text is None else text.encode()


def _check_name(source: Source) -> Source:
    check_source(source.name)
    return source


class Header(Model):
    type: Literal["dingbus-export"] = "dingbus-export"
    version: int
    exported_at: Time


class RecipientEntry(Model):
    type: Literal["recipient"] = "recipient"
    declaration: Annotated[Recipient, WrapValidator(_keep_dir)]


class SecretEntry(Model):
    """The name of a variable that holds a secret. Its value is never on the bus."""

    type: Literal["secret-variable"] = "secret-variable"
    name: Variable


class SourceState(Model):
    """What sources/source.lua describes, less the lease."""

    since: Millis | None = None
    declared_at: Millis | None = None
    last_slot: Millis | None = None
    next_slot: Millis | None = None
    begun: Millis | None = None
    missed: Whole | None = None
    asked: Millis | None = None
    last_success: Millis | None = None
    crashes: Whole | None = None
    crashing_since: Millis | None = None
    restart_at: Millis | None = None
    parked: Millis | None = None
    finished: Millis | None = None


class SourceRecord(Model):
    slot: Millis
    outcome: Outcome
    at: Millis
    detail: str = ""
    count: Whole = 1
    last_slot: Millis | None = None
    event_id: str | None = None
    message_ids: list[Id] = Field(default_factory=list)
    stderr: str = ""


class SourceEntry(Model):
    type: Literal["source"] = "source"
    declaration: Annotated[Source, AfterValidator(_check_name)]
    state: SourceState
    history: list[SourceRecord]


class ExpectationEntry(Model):
    """`deleted`: for each stage, when the newest deleted message that came so far was stored."""

    type: Literal["expectation"] = "expectation"
    declaration: Declared
    state: State
    deleted: dict[Stage, Millis]


class AgentEntry(Model):
    """What a recipient's hooks know of its sessions (agents/listeners.lua)."""

    type: Literal["agent"] = "agent"
    recipient: Name
    record: dict[str, Any]


class ConversationEntry(Model):
    """Where a started agent goes on with a group. The agent keeps the conversation itself."""

    type: Literal["conversation"] = "conversation"
    recipient: Name
    group: Identifier | None = None
    id: Annotated[str, Field(min_length=1)]


class RouteEntry(Model):
    """Who may subscribe to it. The route itself is in its file."""

    type: Literal["route"] = "route"
    name: Name
    subscribers: list[Identifier]
    declared_in: str


class SubscriptionEntry(Model):
    """`version` orders it among the others, and among the events (subscriptions/changes.lua)."""

    type: Literal["subscription"] = "subscription"
    id: Annotated[str, Field(pattern="^sub-[0-9a-f]{12}$")]
    version: Whole
    route: Name
    recipient: Name
    where: Expression
    until: Expression | None = None
    group: Annotated[Identifier, AfterValidator(check_template)] | None = None
    created_at: Time
    expires_at: Time | None = None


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


class ReceiptEntry(Model):
    """The gate knows an event only by a hash, which is all that is left after a purge."""

    type: Literal["receipt"] = "receipt"
    event_hash: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    content_hash: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    message_id: Id
    accepted_at: Time


class End(Model):
    """How many lines of each type came between the header and this one."""

    type: Literal["end"] = "end"
    last_id: Id | None = None
    counts: dict[str, int]


Entry = (
    Header
    | SourceEntry
    | ExpectationEntry
    | RecipientEntry
    | SecretEntry
    | AgentEntry
    | ConversationEntry
    | RouteEntry
    | SubscriptionEntry
    | MessageEntry
    | PendingAlertEntry
    | ReceiptEntry
    | End
)


def to_json(entry: Entry) -> dict[str, Any]:
    return {"type": entry.type, **entry.model_dump(mode="json", exclude_none=True)}
