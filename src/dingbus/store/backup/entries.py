"""The export format: one model for each type of line. docs/storage.md describes it for users."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from dingbus.model import limits
from dingbus.model.expectation import Declared
from dingbus.model.names import check_source
from dingbus.model.option_types import Identifier, Name, Variable
from dingbus.model.recipient import Recipient
from dingbus.model.source import Source
from dingbus.model.templates import check_template
from dingbus.store.backup.message_entries import MessageEntry, PendingAlertEntry
from dingbus.store.backup.values import Id, Millis, Model, Time, Whole
from dingbus.store.expectations.state import Stage, State
from dingbus.store.sources.state import Outcome

VERSION = 2

Expression = Annotated[str, Field(min_length=1, max_length=limits.EXPRESSION_CHARACTERS)]


def _keep_dir(fields: Any, validate: ValidatorFunctionWrapHandler) -> Recipient:
    # The path is on the recipient's host, so this host's links must not resolve it.
    recipient: Recipient = validate(fields)
    return recipient.model_copy(update={"dir": dict(fields).get("dir")})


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
