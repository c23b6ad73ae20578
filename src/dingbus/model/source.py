"""A declared source: its options and their rules."""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import islice, pairwise
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dingbus.model import limits, slot_ids
from dingbus.model.envelope import Priority, ValidEnvelope, check_times
from dingbus.model.names import check_source
from dingbus.model.option_types import AnyCase, Folder, Host, Identifier, Name
from dingbus.model.schedule import (
    Schedule,
    check_cron,
    check_period,
    check_zone,
    schedule_of,
)
from dingbus.model.times import (
    format_duration,
    format_time,
    parse_duration,
    parse_expiry,
    parse_storable_time,
    parse_timeout,
    to_millis,
)
from dingbus.model.validation import as_value_error, checked, listed, validated

RECURRING_ONLY = (
    "tz", "catch_up", "max_catch_up", "since", "event_id", "timeout", "skip_empty", "each_line",
    "only_failures",
)  # fmt: skip
COMMAND_ONLY = ("dir", "env", "stderr", "only_failures", "skip_empty")
_WITHOUT_A_COMMAND = {
    **dict.fromkeys(["dir", "env", "stderr"], "is for a source with a command; leave it out"),
    **dict.fromkeys(
        ["skip_empty", "only_failures"],
        "would skip every slot of a source with no command; leave it out",
    ),
    "each_line": "needs a command, whose lines are the events",
}
_SLOTS_TO_COMPARE = 32
_MESSAGE_OPTIONS = {"supersede", "priority", "delay", "at", "expires", "group", "no_wake"}


def _check_command(command: object) -> object:
    words = listed(command)
    if not (isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)):
        raise ValueError("must be a string for sh -c, or a list of strings to run as it is")
    if not words or not words[0].strip() or any(b"\0" in word.encode() for word in words):
        raise ValueError("must name a program; leave it out for a reminder")
    return command


def _as_variables(given: object) -> object:
    """A table, or NAME=VALUE as the flag takes it."""
    if isinstance(words := listed(given), list | tuple):
        if not all(isinstance(word, str) and "=" in word for word in words):
            raise ValueError("must be written NAME=VALUE")
        return dict(word.split("=", 1) for word in words)
    return given


def _check_variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not re.fullmatch(r"[^\s=\0]+", name):
            raise ValueError(f"{name!r} is not the name of a variable")
        if re.search("[\0\ud800-\udfff]", name + value):
            raise ValueError(f"{name!r} must be UTF-8 text with no NUL")
    return variables


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("must name at least one recipient")
    return tuple({name.lower(): name for name in names}.values())


class SourceOptions(BaseModel):
    """What a user can set, under the same names in flags, in `dingbus.toml` and in Python.

    A rule about several options belongs to the last of them, so one pass finds every mistake.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    to: Annotated[tuple[Name, ...], BeforeValidator(listed), AfterValidator(_distinct)]
    host: Host | None = None
    follow: bool = False
    every: Annotated[float, BeforeValidator(check_period)] | None = None
    cron: Annotated[str, AfterValidator(check_cron)] | None = Field(None, validate_default=True)
    tz: Annotated[str, AfterValidator(check_zone)] = "UTC"
    command: Annotated[str | tuple[str, ...], BeforeValidator(_check_command)] | None = Field(
        None, validate_default=True
    )
    dir: Folder | None = None
    env: Annotated[
        dict[str, str], BeforeValidator(_as_variables), AfterValidator(_check_variables)
    ] = {}
    stderr: bool = False
    subject: Annotated[str, Field(max_length=limits.SUBJECT_CHARACTERS)] = ""
    event_id: Annotated[Identifier, AfterValidator(slot_ids.check_template)] = "{slot}"
    catch_up: Annotated[Literal["latest", "all", "none"], AnyCase] = "latest"
    max_catch_up: Annotated[int, Field(ge=1, le=10_000)] = 100
    since: Annotated[datetime, BeforeValidator(parse_storable_time)] | None = None
    timeout: Annotated[float, BeforeValidator(parse_timeout)] = 600
    skip_empty: bool = False
    each_line: bool = False
    only_failures: bool = False
    restart: Annotated[Literal["always", "on-failure"], AnyCase] = "always"
    supersede: Identifier | None = None
    priority: Annotated[Priority, AnyCase] = "normal"
    delay: Annotated[float, BeforeValidator(parse_duration)] | None = None
    at: Annotated[datetime, BeforeValidator(parse_storable_time)] | None = None
    expires: Annotated[float | datetime, BeforeValidator(parse_expiry)] | None = None
    group: Identifier | None = None
    no_wake: bool = False

    @field_validator("cron")
    @classmethod
    def _has_one_schedule(cls, cron: str | None, info: ValidationInfo) -> str | None:
        # An option that is missing from `info.data` was given, and has its own mistake.
        given = [cron, info.data.get("every", True), info.data.get("follow", True)]
        if sum(map(bool, given)) != 1:
            raise ValueError("give exactly one of cron, every and follow")
        return cron

    @field_validator("command")
    @classmethod
    def _has_something_to_follow(cls, command: object, info: ValidationInfo) -> object:
        if info.data.get("follow") and not command:
            raise ValueError("is required with follow, whose events are its lines")
        return command

    @field_validator(*RECURRING_ONLY)
    @classmethod
    def _applies(cls, value: object, info: ValidationInfo) -> object:
        if info.data.get("follow") and value != cls.model_fields[str(info.field_name)].default:
            raise ValueError("is for recurring sources; leave it out with follow")
        return value

    @field_validator("only_failures")
    @classmethod
    def _leaves_lines_alone(cls, only_failures: bool, info: ValidationInfo) -> bool:
        if only_failures and info.data.get("each_line"):
            raise ValueError("would drop every line of a poller; leave out one of them")
        return only_failures

    @field_validator(*_WITHOUT_A_COMMAND)
    @classmethod
    def _has_a_command(cls, value: object, info: ValidationInfo) -> object:
        if value and not info.data.get("command", True):
            raise ValueError(_WITHOUT_A_COMMAND[str(info.field_name)])
        return value

    @field_validator("restart")
    @classmethod
    def _has_something_to_restart(cls, restart: str, info: ValidationInfo) -> str:
        if restart != "always" and not info.data.get("follow", True):
            raise ValueError("is for long-running sources; add follow, or leave it out")
        return restart

    @field_validator("event_id")
    @classmethod
    def _tells_slots_apart(cls, template: str, info: ValidationInfo) -> str:
        cron, every, zone = map(info.data.get, ("cron", "every", "tz"))
        schedule = schedule_of(cron, every, zone or "UTC") if cron or every else None
        return slot_ids.check_distinct(template, schedule)

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        with as_value_error():
            check_times(self.delay, self.at, self.expires)
        return self


class Source(SourceOptions):
    """A producer that dingbus runs itself. Durations are seconds."""

    name: str
    host: Host
    paused: bool = False
    declared_in: str | None = None  # The file that `apply --prune` may remove it for.

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.cron, self.every, self.tz)

    @property
    def timing(self) -> str:
        """The schedule in words. Sources with the same timing have the same slots."""
        if self.every:
            return f"every {format_duration(self.every)}"
        return f"{self.cron} {self.tz}" if self.cron else "follow"

    @property
    def summary(self) -> str:
        """How it runs, in words."""
        if self.restart == "on-failure":
            return f"{self.timing}, restart on failure"
        return f"{self.timing}, each line" if self.each_line else self.timing

    def why_never_seen(self, now: int) -> str:
        """What keeps each of its messages from being read, though it runs well."""
        if isinstance(self.expires, datetime) and to_millis(self.expires) <= now:
            return f"Its messages expire at once: expires is {format_time(self.expires)}."
        has_event_each_slot = not (
            self.follow or self.each_line or self.skip_empty or self.only_failures
        )
        if self.delay and self.supersede and has_event_each_slot:
            slots = islice(self.schedule.after(now), _SLOTS_TO_COMPARE)
            if all(later - slot <= self.delay * 1000 for slot, later in pairwise(slots)):
                return "Each message is superseded before it appears: delay outlasts the next slot."
        return ""

    def envelope(self) -> ValidEnvelope:
        """What the envelopes of all its events have in common."""
        options = self.model_dump(include=_MESSAGE_OPTIONS, exclude_defaults=True)
        return cast(ValidEnvelope, {"source": self.name, "on_conflict": "keep-first", **options})

    def event_id_for(self, slot: int) -> str:
        return slot_ids.event_id_for(self.event_id, self.schedule, slot)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json", exclude={"since"})}


def validate_options(name: str, options: Mapping[str, Any]) -> SourceOptions:
    checked("name", check_source, name)
    return validated(SourceOptions, options)
