"""Parsing input, and wording pydantic's complaints so that each names its key and its fix."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from dingbus.errors import InvalidInput
from dingbus.model.names import nearest
from dingbus.model.text import spell_out_half_pairs

if TYPE_CHECKING:
    from pydantic import BaseModel
    from pydantic_core import ValidationError

T = TypeVar("T")
Model = TypeVar("Model", bound="BaseModel")


def parse_json(data: bytes) -> Any:
    """UTF-8 JSON, nested no deeper than the parser's own limit of 200 levels."""
    import pydantic_core  # Slow to import, and every command comes here for `checked`.

    try:
        text = spell_out_half_pairs(data.decode("utf-8-sig"))
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except UnicodeDecodeError:
        raise InvalidInput("invalid_json", "The JSON is not UTF-8. Save it as UTF-8.") from None
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "nested deeper than 200 levels")
        raise InvalidInput("invalid_json", f"Not valid JSON: {cause}.") from None


def checked(key: str, rule: Callable[[Any], T], value: object) -> T:
    """Apply one rule that raises ValueError to one named value."""
    try:
        return rule(value)
    except ValueError as error:
        raise InvalidInput("invalid_input", _sentence(key, str(error))) from None


def mistakes(error: "ValidationError", known_keys: Iterable[str]) -> list[tuple[str, str]]:
    """Each mistake as its dotted key and what is wrong there."""
    found = []
    for detail in error.errors(include_url=False, include_input=False):
        path = [str(step) for step in detail["loc"]]
        if detail["type"] == "extra_forbidden":
            near = nearest(path[-1], known_keys, 1)
            cause = "is not a known key" + (f"; did you mean {near[0]}?" if near else "; remove it")
        elif detail["type"] == "missing":
            cause = "is required"
        else:
            cause = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
        found.append((".".join(path), cause))
    return found


def invalid(error: "ValidationError", known_keys: Iterable[str]) -> InvalidInput:
    sentences = (_sentence(key, cause) for key, cause in mistakes(error, known_keys))
    return InvalidInput("invalid_input", " ".join(sentences))


def _sentence(key: str, cause: str) -> str:
    return (f"{key}: {cause}" if key else cause) + ("" if cause.endswith("?") else ".")


def lowered(value: object) -> object:
    """For choices, which are accepted in any letter case."""
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: object) -> object:
    """Where a list is expected, one value will do."""
    return [value] if isinstance(value, str) else value


def validated(model: type[Model], options: Mapping[str, Any]) -> Model:
    """A declaration's options. None counts as left out."""
    from pydantic_core import ValidationError

    try:
        given = {key: value for key, value in options.items() if value is not None}
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(error, model.model_fields) from None


@contextmanager
def as_value_error() -> Iterator[None]:
    """For a check that raises InvalidInput, inside a rule that is to raise ValueError."""
    try:
        yield
    except InvalidInput as error:
        raise ValueError(error.message.removesuffix(".")) from None
