"""What each request may say. The OpenAPI document is made from these too."""

from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import to_json

from dingbus.errors import InvalidInput
from dingbus.model import bodies, limits
from dingbus.model.envelope import Priority
from dingbus.model.times import format_duration, parse_wait
from dingbus.model.validation import checked, invalid
from dingbus.operations.leases import new_invocation, parse_lease
from dingbus.operations.mail import SECONDS_TO_WAIT
from dingbus.store.inbox import notices, waits

LONGEST_POLL_SECONDS = 300
_LONGEST_WAIT_FOR_A_DING = 10

_AS_DURATION = WithJsonSchema({"type": ["string", "number"], "examples": ["1s"]})


def _wait_up_to(longest: float) -> BeforeValidator:
    def parse(value: object) -> float:
        if (seconds := parse_wait(value)) > longest:
            raise ValueError(f"is at most {format_duration(longest)}")
        return seconds

    return BeforeValidator(parse)


_Wait = Annotated[
    float,
    _wait_up_to(LONGEST_POLL_SECONDS),
    _AS_DURATION,
    Field(
        description=f"How long to wait for one: {format_duration(LONGEST_POLL_SECONDS)} at most."
    ),
]
_Lease = Annotated[
    float,
    BeforeValidator(parse_lease),
    _AS_DURATION,
    Field(description=f"How long no other taker gets it: {limits.LONGEST_LEASE_DAYS}d at most."),
]
_Limit = Annotated[int, Field(ge=1, le=waits.MOST_AT_ONCE)]
_Time = Annotated[str | float, _AS_DURATION]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    @classmethod
    def read(cls, document: object) -> Self:
        """A key that is null counts as left out."""
        if not isinstance(document, dict):
            raise InvalidInput("invalid_input", "The body is one JSON object, or empty.")
        known = cls.model_fields
        given = {
            key: each for key, each in document.items() if each is not None or key not in known
        }
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise invalid(error, known) from None


class Poll(Form):
    wait: _Wait = 0
    limit: _Limit = 50


class Next(Form):
    invocation: str | None = Field(None, description="The same one gets the same messages again.")
    limit: _Limit = notices.DEFAULT_LIMIT
    max_chars: int = Field(notices.UNCUT, ge=1, le=notices.UNCUT, description="For all of them.")
    started_at: str | None = Field(None, description="Take nothing created after this time.")
    lease: _Lease = limits.LEASE_SECONDS
    wait: _Wait = 0
    _unnamed: str = PrivateAttr(default_factory=new_invocation)

    @property
    def taker(self) -> str:
        """It always has a name, so that what it gives back is never another's by then."""
        return self._unnamed if self.invocation is None else self.invocation


class Release(Form):
    invocation: str | None = Field(None, description="Only if no other has taken it since.")


class Extend(Release):
    lease: _Lease = limits.LEASE_SECONDS


class Outcome(Form):
    body: JsonValue = Field("", description="Text. Any other value is stored as JSON.")
    body_base64: str | None = Field(None, description="Instead of body, for bytes.")

    def content(self) -> bytes:
        if self.body_base64 is not None:
            return checked("body_base64", bodies.from_base64, self.body_base64)
        return self.body.encode() if isinstance(self.body, str) else to_json(self.body)


class Reply(Outcome):
    subject: str = Field("", max_length=limits.SUBJECT_CHARACTERS)
    key: str | None = Field(None, description="Sending again with it makes no second copy.")
    priority: Priority = "normal"
    delay: _Time | None = None
    at: str | None = None
    expires: _Time | None = None
    group: str | None = None
    no_wake: bool = False
    wait: Annotated[float, _wait_up_to(_LONGEST_WAIT_FOR_A_DING), _AS_DURATION] = Field(
        SECONDS_TO_WAIT, description=f"For its DING: {_LONGEST_WAIT_FOR_A_DING}s at most."
    )

    def options(self) -> dict[str, Any]:
        given = self.model_fields_set - {"body", "body_base64", "to"}
        return {**{key: getattr(self, key) for key in given}, "body": self.content()}


class Mail(Reply):
    to: str
