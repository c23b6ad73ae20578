"""An expectation: that by each deadline, a message from a source has come so far."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from dingbus.model.names import check_name
from dingbus.model.option_types import AnyCase, Identifier, Name
from dingbus.model.schedule import Schedule, check_cron, check_period, check_zone, schedule_of
from dingbus.model.times import format_duration, format_time, parse_duration
from dingbus.model.validation import checked, validated

Stop = Literal["never emitted", "not woken", "not read", "not done", "failed"]


class ExpectationOptions(BaseModel):
    """What a user can set, under the same names in flags, in `dingbus.toml` and in Python."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    recipient: Name
    source: Identifier
    every: Annotated[float, BeforeValidator(check_period)] | None = None
    cron: Annotated[str, AfterValidator(check_cron)] | None = Field(None, validate_default=True)
    tz: Annotated[str, AfterValidator(check_zone)] = "UTC"
    grace: Annotated[float, BeforeValidator(parse_duration)]
    reach: Annotated[Literal["stored", "woken", "read", "done"], AnyCase] = "stored"

    @field_validator("cron")
    @classmethod
    def _has_one_schedule(cls, cron: str | None, info: ValidationInfo) -> str | None:
        # If `every` is missing from `info.data`, it was given, and has its own mistake.
        if bool(cron) == bool(info.data.get("every", True)):
            raise ValueError("give exactly one of cron and every")
        return cron

    @field_validator("tz")
    @classmethod
    def _has_a_clock_to_read(cls, zone: str, info: ValidationInfo) -> str:
        if info.data.get("every") and zone != "UTC":
            raise ValueError("is for cron; every counts from the Unix epoch, in no zone")
        return zone

    @property
    def schedule(self) -> Schedule:
        return schedule_of(self.cron, self.every, self.tz)


class Declared(ExpectationOptions):
    name: Name
    declared_in: str | None = None  # The file that `apply --prune` may remove it for.

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def pair(self) -> str:
        """Its recipient and source, as the keys of the store name them."""
        return f"{self.recipient.lower()}:{self.source}"

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.model_dump(mode="json")}


@dataclass(frozen=True, slots=True)
class Expectation:
    """An expectation and how it stands. Durations are seconds.

    It is `waiting` until it is first met or missed. `last_met` is when the latest message that
    met it was stored. While it is `overdue`, `stopped` says where, and `message_id` names the
    message that came furthest.
    """

    name: str
    recipient: str
    source: str
    every: float | None
    cron: str | None
    tz: str
    grace: float
    reach: str
    declared_in: str | None
    state: Literal["waiting", "met", "overdue"]
    next_deadline: datetime
    last_met: datetime | None
    overdue_since: datetime | None
    stopped: Stop | None
    message_id: str | None

    def to_json(self) -> dict[str, Any]:
        return {
            key: format_time(value) if isinstance(value, datetime) else value
            for key, value in asdict(self).items()
        }


def timing_of(expected: ExpectationOptions | Expectation) -> str:
    every = expected.every
    slots = f"every {format_duration(every)}" if every else f"{expected.cron} {expected.tz}"
    return f"{slots}, grace {format_duration(expected.grace)}"


def validate_options(name: str, options: Mapping[str, Any]) -> ExpectationOptions:
    checked("name", check_name, name)
    return validated(ExpectationOptions, options)
