"""A rule that a recipient has added to a route for itself."""

from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from dingbus.model import limits
from dingbus.model.times import format_time


@dataclass(frozen=True, slots=True)
class Subscription:
    """It is `suspended`, with the reason, while its route is gone or does not admit it."""

    id: str
    route: str
    recipient: str
    where: str
    until: str | None
    group: str | None
    created_at: datetime
    expires_at: datetime | None
    suspended: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "route": self.route,
            "recipient": self.recipient,
            "where": self.where,
            "until": self.until,
            "group": self.group,
            "created_at": format_time(self.created_at),
            "expires_at": self.expires_at and format_time(self.expires_at),
            "suspended": self.suspended,
        }


def has_expired(subscription: Subscription, now: datetime) -> bool:
    return subscription.expires_at is not None and subscription.expires_at <= now


@lru_cache(maxsize=4 * limits.SUBSCRIPTIONS)  # Each request asks it of each subscription.
def may_subscribe(name: str, subscribers: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for glob in subscribers)
