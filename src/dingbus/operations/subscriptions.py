"""Subscribing to a route's events, and ending that. A client's rights are enough."""

import os
from dataclasses import replace
from datetime import datetime, timedelta

from dingbus.errors import Refused
from dingbus.model.expressions import check_expression
from dingbus.model.names import POSTMASTER, check_identifier, name_key
from dingbus.model.subscription import Subscription, has_expired
from dingbus.model.templates import check_template
from dingbus.model.times import Duration, from_millis, parse_expiry
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, clock, operation
from dingbus.store.recipients import directory
from dingbus.store.subscriptions import routes, subscriptions


@operation
def subscribe(
    route: str,
    recipient: str,
    *,
    where: str,
    until: str | None = None,
    expires: Duration | datetime | None = None,
    group: str | None = None,
) -> Steps[Subscription]:
    key = name_key(route)
    checked("where", check_expression, where)
    if until is not None:
        checked("until", check_expression, until)
    if group is not None:
        checked("group", check_template, checked("group", check_identifier, group))
    now = from_millis((yield from clock()))
    expires_at = None if expires is None else checked("expires", lambda x: _end(x, now), expires)
    name = yield from directory.require_live.steps(recipient)
    known = yield from routes.known.steps()
    if refusal := routes.refusal(route, name, known):
        raise refusal
    stored = (each.subscription for each in (yield from subscriptions.everything.steps()))
    yield from subscriptions.remove.steps([each.id for each in stored if has_expired(each, now)])
    new_id = f"sub-{os.urandom(6).hex()}"
    new = Subscription(new_id, known[key].name, name, where, until, group, now, expires_at)
    yield from subscriptions.add.steps(new)
    return new


@operation
def ls(recipient: str | None = None) -> Steps[list[Subscription]]:
    """Oldest first."""
    # Also with no name, because only a script checks the store's format.
    yield from directory.require.steps(recipient or POSTMASTER)
    known, now = (yield from routes.known.steps()), from_millis((yield from clock()))
    found = []
    for _, each in (yield from subscriptions.everything.steps()):
        if (
            not has_expired(each, now)
            and each.recipient.lower() == (recipient or each.recipient).lower()
        ):
            refusal = routes.refusal(each.route, each.recipient, known)
            found.append(replace(each, suspended=refusal.message) if refusal else each)
    return found


@operation
def unsubscribe(subscription_id: str, *, owner: str | None = None) -> Steps[Subscription]:
    """With `owner`, another's is refused as one that does not exist."""
    for each in (yield from ls.steps(owner)):
        if each.id == subscription_id.strip().lower():
            yield from subscriptions.remove.steps([each.id])
            return each
    raise Refused(
        "unknown_subscription",
        f"There is no subscription {subscription_id[:64]!r}; it may have ended by itself. "
        "See `dingbus subscriptions`.",
    )


def _end(expires: Duration | datetime, now: datetime) -> datetime:
    end = parse_expiry(expires)
    if not isinstance(end, datetime):
        return now + timedelta(seconds=end)
    if end <= now:
        raise ValueError("is in the past, so it would end at once")
    return end
