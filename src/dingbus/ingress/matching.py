"""Whether one event meets a rule's `event`, `filter` and `where`, and if not, why."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from dingbus.ingress.expressions.verdicts import TRUE, Verdict, judge
from dingbus.ingress.filters import failing_key, is_subset
from dingbus.ingress.providers.request import Event
from dingbus.model.route import Route, Rule
from dingbus.model.subscription import Subscription

_UNCLEAR = "What the filter asks for may be in a file, a list, damaged JSON or an unclear field."


@dataclass
class Matching:
    route: Route
    event: Event
    headers: Mapping[str, str]
    subscriptions: Sequence[Subscription]

    def verdict(self, expression: str | None) -> Verdict:
        return TRUE if expression is None else self._verdicts[expression]

    @property
    def has_evaluated(self) -> bool:
        return "_verdicts" in vars(self)

    def rules_for_which(self, holds: Callable[[Rule], bool]) -> list[Rule]:
        return list(filter(holds, self.route.effective_rules)) if holds(self.route) else []

    def matches(self, rule: Rule) -> bool:
        is_wanted = not rule.filter or is_subset(rule.filter, self.event.payload)
        return is_wanted and self._has_type(rule) and self.verdict(rule.where) is TRUE

    def might_match(self, rule: Rule) -> bool:
        """Whether nothing that could be read speaks against it."""
        payload = self.event.payload if isinstance(self.event.payload, dict) else {}
        unread = self.event.unread
        if (not unread or (payload and self.event.types)) and not self._has_type(rule):
            return False
        wanted = {key: value for key, value in rule.filter.items() if key in payload or not unread}
        is_possible = is_subset(wanted, payload, in_doubt=True)
        return is_possible and self.verdict(rule.where).outcome != "false"

    def cause_of_doubt(self, expressions: Sequence[str | None]) -> str:
        for expression in (self.route.where, *expressions):
            if (verdict := self.verdict(expression)) is not TRUE and not self.event.unread:
                return f"`{expression}` {verdict.reason}."
        return self.event.unread or _UNCLEAR

    def mismatch(self, rule: Rule) -> str | None:
        """The key or expression on which it fails."""
        if not self._has_type(rule):
            types = " or ".join(self.event.types) or "of no type"
            return f"event: it asks for {' or '.join(rule.event)}, and this is {types}"
        if rule.filter and not is_subset(rule.filter, self.event.payload):
            key, wanted, found = failing_key(rule.filter, self.event.payload)
            return f"filter: {key} must be {json.dumps(wanted, ensure_ascii=False)}, and is {found}"
        verdict = self.verdict(rule.where)
        return None if verdict is TRUE else f"where: `{rule.where}` {verdict.reason}"

    def _has_type(self, rule: Rule) -> bool:
        types = self.event.types
        return not rule.event or any(fnmatchcase(t, glob) for glob in rule.event for t in types)

    @cached_property
    def _verdicts(self) -> dict[str, Verdict]:
        """All at once, since handing over the event costs more than a hundred expressions."""
        texts = [rule.where for rule in (self.route, *self.route.rules)]
        texts += (text for each in self.subscriptions for text in (each.where, each.until))
        return judge(filter(None, texts), self.event, self.headers)
