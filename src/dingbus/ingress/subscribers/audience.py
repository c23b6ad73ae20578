"""One request's dealings with the subscriptions of its route."""

from collections.abc import Sequence
from typing import Self

from dingbus import logs
from dingbus.ingress.expressions.verdicts import TRUE, Verdict
from dingbus.ingress.matching import Matching
from dingbus.ingress.subscribers.roster import Roster
from dingbus.model.route import Route
from dingbus.model.subscription import Subscription
from dingbus.model.text import shorten


class Audience:
    """A subscription ends only once its last event is stored, so a failure or a kill loses none."""

    def __init__(self, roster: Roster, name: str, route: Route) -> None:
        self._roster, self._name, self._route = roster, name, route
        self._ending: set[str] = set()
        self._overran: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._roster.release(self._ending)

    def of(self, event_ids: Sequence[str | None]) -> list[list[Subscription]]:
        return self._roster.subscribed(self._name, self._route, event_ids)

    def sort_out(self, matching: Matching) -> tuple[list[Subscription], list[Subscription]]:
        """Those that get the event, and those that might have if all of it could have been read."""
        met: list[Subscription] = []
        unsure: list[Subscription] = []
        has_passed, may_pass = matching.matches(self._route), matching.might_match(self._route)
        for each in matching.subscriptions if may_pass or matching.has_evaluated else ():
            where, until = matching.verdict(each.where), matching.verdict(each.until)
            if where.outcome == "false" and until.outcome != "overrun":  # As most are.
                continue
            for text, verdict in ((each.where, where), (each.until, until)):
                is_used = has_passed and (verdict is where or where is TRUE)
                if verdict.outcome == "overrun" or (verdict.outcome == "error" and is_used):
                    self._report(each, str(text), verdict, matching.event.subject)
            if where is TRUE and has_passed:
                if not (each.until and until is TRUE) or self._claim(each):
                    met.append(each)
            elif may_pass and (where is TRUE or where.outcome == "unread"):
                unsure.append(each)
        return met, unsure

    def has_ended(self, subscription: Subscription) -> bool:
        """By an earlier event of this request."""
        return subscription.id in self._ending or subscription.id in self._overran

    def _claim(self, subscription: Subscription) -> bool:
        """For an event that would end it. False if another was quicker."""
        if is_claimed := self._roster.claim(subscription.id):
            self._ending.add(subscription.id)
        return is_claimed

    def _report(self, subscription: Subscription, text: str, verdict: Verdict, event: str) -> None:
        """An expression has failed. One that overran would hold up every request, so it ends."""
        logs.warning("subscription failed", id=subscription.id, reason=verdict.reason)
        why = f"Event: {shorten(event, 200)}\nExpression: {text}\nIt {verdict.reason}."
        if verdict.outcome == "overrun":
            self._roster.alert(subscription, "has ended", f"{why}\nSubscribe with a simpler one.")
            self._overran.add(subscription.id)
            self._roster.end([subscription.id])
        else:
            advice = "That counts as false, and is reported once a day. Subscribe anew to mend it."
            self._roster.alert(subscription, "failed on an event", f"{why}\n{advice}")

    @property
    def has_endings(self) -> bool:
        return bool(self._ending)

    def confirm(self) -> None:
        """The request's messages are stored."""
        if self.has_endings:
            self._roster.end(self._ending)
