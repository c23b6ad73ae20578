"""The kinds of value in an export's lines."""

from datetime import datetime
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    TypeAdapter,
)

from dingbus.model.times import check_year, format_time, from_millis, to_millis

Id = Annotated[str, Field(pattern="^[0-9a-f]{13}$")]
Whole = Annotated[int, Field(ge=0, lt=2**53)]
Time = Annotated[AwareDatetime, AfterValidator(check_year), PlainSerializer(format_time)]

_TIME: TypeAdapter[datetime] = TypeAdapter(Time)

# Milliseconds in Python and in the store, RFC 3339 in the file.
Millis = Annotated[
    Whole,
    BeforeValidator(lambda value: value if isinstance(value, int) else _millis_in(value)),
    PlainSerializer(lambda millis: format_time(from_millis(millis)), when_used="json"),
]


def _millis_in(text: object) -> int:
    return to_millis(_TIME.validate_python(text))


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid")
