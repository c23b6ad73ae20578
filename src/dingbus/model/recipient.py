"""A recipient's declaration: its options, their rules, and how a change applies."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from dingbus.model import limits
from dingbus.model.option_types import (
    AnyCase,
    Command,
    Count,
    Folder,
    Function,
    Host,
    Identifier,
    Name,
    Seconds,
    SpanOrOff,
    Timeout,
    Url,
    Variable,
    Zone,
)
from dingbus.model.times import parse_wait
from dingbus.model.validation import invalid, listed, lowered
from dingbus.model.wake_policy import AGENT_TRANSPORTS, QuietHours, Rate

TRANSPORTS = ("exec", "http", "call", "notify_env", *AGENT_TRANSPORTS)
_STARTED = ("claude", "codex")

Options = TypeVar("Options", bound="RecipientOptions")


class RecipientOptions(BaseModel):
    """What a user can set, under the same names in flags, in `dingbus.toml` and in Python."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: Host | None = None
    exec: Command | None = None
    http: Url | None = None
    call: Function | None = None
    notify_env: Variable | None = None
    tmux: Identifier | None = None
    codex: Identifier | None = None
    claude: bool = False
    pi: bool = False
    acp: Command | None = None
    permissions: Annotated[Literal["deny", "allow"], AnyCase] = "deny"
    when_away: Annotated[Literal["wait", "start"], AnyCase] = "wait"
    secret_env: Variable | None = None
    mode: Annotated[Literal["each", "coalesced"], AnyCase] | None = None
    timeout: Timeout = 30
    max_attempts: Count = 8
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] = 1
    auto_archive: bool = False
    supervisor: Name | None = None
    dir: Folder | None = None
    allow: Annotated[tuple[Identifier, ...], BeforeValidator(listed)] = ()
    inbound: Annotated[Literal["accept", "ask", "refuse"], AnyCase] = "accept"
    on_resume: Annotated[Literal["wake", "stage"], AnyCase] = "wake"
    remind_after: Timeout = 300
    debounce: SpanOrOff = None
    max_delay: Timeout | None = None
    max_wakes: Annotated[str, AfterValidator(lambda text: str(Rate.parse(text)))] | None = None
    quiet: Annotated[str, AfterValidator(lambda text: str(QuietHours.parse(text)))] | None = None
    tz: Zone = "UTC"
    order: Annotated[Literal["fifo", "priority"], AnyCase] = "fifo"
    alert_after: Seconds = 86_400
    retain: Seconds | None = None
    max_unread: Count = 100_000
    max_mail_burst: Count = 8
    max_mail_unread: Count = 50
    mail_repeat_gap: Annotated[float, BeforeValidator(parse_wait)] = 10
    max_thread_replies: Count = 50

    @property
    def transport(self) -> str | None:
        for name in TRANSPORTS:
            if getattr(self, name):
                return name.removesuffix("_env")
        return None

    @property
    def coalesced(self) -> bool:
        return self.mode == "coalesced" if self.mode else self.transport in AGENT_TRANSPORTS

    @property
    def starts_agent(self) -> bool:
        # As `starts_agent` in lua/queue.lua.
        return bool(self.acp) or self.when_away == "start"

    @property
    def default_timeout(self) -> float:
        return 3600.0 if self.starts_agent else 30.0

    @property
    def connected_program(self) -> str | None:
        """The agent program, if `dingbus connect` set the transport."""
        return self.transport if self.claude or self.pi or self.codex == "auto" else None

    @field_validator("exec", "http", "acp", "dir")
    @classmethod
    def _is_text(cls, value: str | None) -> str | None:
        if value and re.search("[\ud800-\udfff]", value):
            raise ValueError("must be UTF-8 text")
        return value

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        given = [name for name in TRANSPORTS if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"A recipient has one transport: choose among {', '.join(given)}")
        if self.secret_env and not self.http:
            raise ValueError("secret_env signs HTTP DINGs: set http too, or leave it out")
        if self.acp and not self.dir:
            raise ValueError("acp starts an agent in a folder: set dir too")
        if self.permissions == "allow" and not self.acp:
            raise ValueError("permissions is for acp: other agents go by their own settings")
        if self.auto_archive and self.coalesced:
            raise ValueError("auto_archive needs one DING per message: set mode to each")
        if self.concurrency > 1 and not self.starts_agent:
            if self.transport in AGENT_TRANSPORTS:
                raise ValueError("An open session takes one DING at a time: set concurrency to 1")
            if self.coalesced:
                raise ValueError(
                    "A coalesced DING stands for all messages, so there is one at a time: "
                    "set mode to each, or concurrency to 1"
                )
        return self


class Recipient(RecipientOptions):
    """A named inbox. Durations are seconds."""

    name: Name
    host: Host
    status: Literal["active", "paused", "retired"] = "active"
    successor: Name | None = None
    declared_in: str | None = None  # The file that `apply --prune` may retire it for.

    @property
    def key(self) -> str:
        return self.name.lower()

    @model_validator(mode="after")
    def _has_a_program_to_start(self) -> Self:
        # Not a rule of the options alone: in a file they may stand without their transport.
        if self.when_away == "start" and not (self.connected_program in _STARTED and self.dir):
            raise ValueError(
                "when_away start is for an agent of `dingbus connect claude` or `connect codex`, "
                "and needs its dir; start any other with acp"
            )
        return self

    def changed(self, options: Mapping[str, Any]) -> "Recipient":
        """A copy with `options` applied. None or an empty string restores an option's default."""
        fields = self.model_dump()
        if unknown := options.keys() - RecipientOptions.model_fields.keys():
            _validated(RecipientOptions, dict.fromkeys(unknown))
        if any(options.get(name) for name in TRANSPORTS):
            fields = {key: value for key, value in fields.items() if key not in TRANSPORTS}
        fields.update(options)
        is_startable = fields.get("claude") or fields.get("codex") == "auto"
        starts = fields.get("acp") or (is_startable and lowered(fields["when_away"]) == "start")
        has_lost_its_use = {
            "secret_env": not fields.get("http"),
            "permissions": not fields.get("acp"),
            "when_away": not is_startable,
            "concurrency": self.starts_agent and not starts,  # It counted conversations.
            "timeout": self.timeout == self.default_timeout,  # A new transport brings its own.
        }
        dropped = {name for name, has in has_lost_its_use.items() if has} - options.keys()
        kept = {key: value for key, value in fields.items() if value not in (None, "")}
        after = _validated(Recipient, {key: kept[key] for key in kept if key not in dropped})
        if "timeout" in after.model_fields_set:
            return after
        return after.model_copy(update={"timeout": after.default_timeout})

    def to_json(self) -> dict[str, Any]:
        document = self.model_dump(mode="json")
        if self.http and (password := urlsplit(self.http).password):
            document["http"] = self.http.replace(f":{password}@", ":***@", 1)
        return {
            "name": self.name,
            "status": self.status,
            "transport": self.transport,
            **document,
            "mode": "coalesced" if self.coalesced else "each",
        }


def _validated(model: type[Options], fields: Mapping[str, Any]) -> Options:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(error, RecipientOptions.model_fields) from None
