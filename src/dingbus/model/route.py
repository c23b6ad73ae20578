"""What `dingbus.toml` can say about a webhook route and about a token for the HTTP API."""

import re
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from dingbus.model.envelope import Priority, check_times
from dingbus.model.expressions import asks_for_type, check_expression
from dingbus.model.names import check_source
from dingbus.model.option_types import AnyCase, Identifier, Name, Variable
from dingbus.model.subscription import Subscription
from dingbus.model.templates import check_template, paths_in
from dingbus.model.times import parse_duration, parse_expiry, parse_storable_time, parse_timeout
from dingbus.model.validation import as_value_error, listed

Kind = Literal[
    "generic", "github", "gitlab", "stripe", "slack", "alertmanager", "grafana", "standard",
    "cloudevents",
]  # fmt: skip


class Rate(NamedTuple):
    requests: int
    seconds: float


def _parse_rate(value: object) -> Rate:
    if isinstance(value, Rate):
        return value
    match = re.fullmatch(r"\s*([1-9]\d{0,8})\s*/\s*([\d.]*)(.+)", str(value))
    try:
        if match:
            return Rate(int(match[1]), parse_timeout((match[2] or "1") + match[3]))
    except ValueError:
        pass
    raise ValueError(f'{value!r} is not a rate: write it like "60/1m" or "5/10s"')


def _check_varies(template: str) -> str:
    if not paths_in(template):
        raise ValueError(
            "must read the event, like {{payload.id}}: with a fixed id, every event after the "
            "first would count as a repeat"
        )
    return template


def _check_some(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise ValueError("must not be empty; name at least one, or leave the key out")
    return values


def _check_rotation(variables: tuple[str, ...]) -> tuple[str, ...]:
    if not 1 <= len(variables) <= 2:
        raise ValueError("names one variable, or two while the secret is being changed")
    return variables


def _as_tables(value: object) -> object:
    return [value] if isinstance(value, dict) else value


Template = Annotated[str, AfterValidator(check_template)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed), AfterValidator(_check_some)]
Patterns = Annotated[tuple[Identifier, ...], BeforeValidator(listed), AfterValidator(_check_some)]
Secrets = Annotated[tuple[Variable, ...], BeforeValidator(listed), AfterValidator(_check_rotation)]


class Rule(BaseModel):
    """Which events go to whom, and how they are worded."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    to: Names = ()
    event: Patterns = ()
    filter: dict[str, JsonValue] = Field(default_factory=dict)
    where: Annotated[str, AfterValidator(check_expression)] | None = None
    subject: Template | None = None
    body: Template | None = None
    supersede: Template | None = None
    group: Template | None = None
    priority: Annotated[Priority, AnyCase] | None = None
    delay: Annotated[float, BeforeValidator(parse_duration)] | None = None
    at: Annotated[datetime, BeforeValidator(parse_storable_time)] | None = None
    expires: Annotated[float | datetime, BeforeValidator(parse_expiry)] | None = None
    no_wake: bool = False

    @property
    def needs_type(self) -> bool:
        return bool(self.event or (self.where and asks_for_type(self.where)))


class Route(Rule):
    """One `[routes.NAME]` table.

    Without `rules` it is its own single rule. With them, its `event`, `filter` and `where` come
    before theirs, and its other keys are their defaults. A subscription is one more such rule.
    """

    kind: Annotated[Kind, AnyCase] = "generic"
    secret_env: Secrets = ()
    open: bool = False
    source: Annotated[str, AfterValidator(check_source)] | None = None
    event_id: Annotated[Template, AfterValidator(_check_varies)] | None = None
    rate_limit: Annotated[Rate, BeforeValidator(_parse_rate)] | None = None
    subscribers: Annotated[tuple[Identifier, ...], BeforeValidator(listed)] = ()
    rules: Annotated[tuple[Rule, ...], BeforeValidator(_as_tables)] = ()

    @cached_property
    def effective_rules(self) -> tuple[Rule, ...]:
        return tuple(map(self._with_defaults, self.rules or [Rule()]))

    def rule_for(self, subscription: Subscription) -> Rule:
        own = {"to": (subscription.recipient,), "group": subscription.group or self.group}
        return self.model_copy(update=own)

    def _with_defaults(self, rule: Rule) -> Rule:
        own = rule.model_fields_set | {"event", "filter", "where"}
        if own & {"delay", "at"}:  # Either replaces both.
            own |= {"delay", "at"}
        defaults = self.model_fields_set & Rule.model_fields.keys() - own
        return rule.model_copy(update={key: getattr(self, key) for key in defaults})

    @cached_property
    def has_expressions(self) -> bool:
        return bool(self.subscribers) or any(rule.where for rule in (self, *self.rules))

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for rule in self.effective_rules for name in rule.to))

    def source_for(self, name: str) -> str:
        return self.source or f"route:{name}"

    @property
    def secret_variables(self) -> tuple[str, ...]:
        return self.secret_env

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (
            self.to or (all(rule.to for rule in self.rules) if self.rules else self.subscribers)
        ):
            raise ValueError("`to` is required: name a recipient on the route, or in every rule")
        rules: list[Rule] = [self, *self.effective_rules]
        with as_value_error():
            for rule in rules:
                check_times(rule.delay, rule.at, rule.expires)
        if self.open and self.secret_env:
            raise ValueError("`open` is for a route without a secret: remove it, or secret_env")
        return self


class Token(BaseModel):
    """One `[tokens.NAME]` table. A limit that is left out allows all.

    But one that acts as a recipient emits only if it lists its sources.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    secret_env: Secrets
    acts_as: Name | None = Field(None, alias="as")
    recipients: Names = ()
    sources: Patterns = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.recipients, self.acts_as) if self.acts_as else self.recipients

    @property
    def secret_variables(self) -> tuple[str, ...]:
        return self.secret_env

    def allows_recipient(self, name: str) -> bool:
        return not self.recipients or name.lower() in map(str.lower, self.recipients)

    def allows_source(self, source: str) -> bool:
        return not self.sources or any(fnmatchcase(source, glob) for glob in self.sources)
