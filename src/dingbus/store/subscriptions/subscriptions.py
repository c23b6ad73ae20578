"""Storing, listing and ending subscriptions."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, Self

from dingbus.errors import Refused
from dingbus.model import limits
from dingbus.model.subscription import Subscription
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, command, operation, script, whole_hash
from dingbus.store.recipients import directory
from dingbus.store.records import known_fields


class Stored(NamedTuple):
    version: int  # The one that it made (changes.lua).
    subscription: Subscription

    @classmethod
    def parse(cls, text: bytes | str) -> Self:
        fields = json.loads(text)
        for key in ("created_at", "expires_at"):
            fields[key] = fields[key] and datetime.fromisoformat(fields[key])
        return cls(fields["version"], known_fields(Subscription, fields))

    def encode(self) -> str:
        return json.dumps({"version": self.version, **self.subscription.to_json()})


@operation
def add(subscription: Subscription) -> Steps[None]:
    name = subscription.recipient
    outcome = yield from script(
        "subscriptions/add",
        subscription.id,
        name.lower(),
        json.dumps(subscription.to_json()),
        limits.SUBSCRIPTIONS_OF_ONE,
        limits.SUBSCRIPTIONS,
    )
    if outcome == b"retired":
        raise (yield from directory.retired.steps(name))
    if outcome != b"added":
        is_own = outcome == b"too_many_of_one"
        who, most = (
            (name, limits.SUBSCRIPTIONS_OF_ONE) if is_own else ("The bus", limits.SUBSCRIPTIONS)
        )
        raise Refused(
            "too_many_subscriptions",
            f"{who} is at its limit of {most:,} subscriptions. "
            "See `dingbus subscriptions`, and end some with `dingbus unsubscribe`.",
        )


@operation
def everything() -> Steps[list[Stored]]:
    """Oldest first, with those that have expired and are not yet removed."""
    stored = yield from whole_hash(keys.SUBSCRIPTIONS)
    return sorted(map(Stored.parse, stored.values()), key=lambda each: each.version)


@operation
def remove(ids: Iterable[str]) -> Steps[None]:
    listed: Sequence[str] = list(ids)
    for start in range(0, len(listed), keys.PAGE):
        yield from script("subscriptions/remove", *listed[start : start + keys.PAGE])


@operation
def next_change(after: bytes, seconds: float) -> Steps[bytes]:
    """Wait that long for one. Returns what to pass as `after` next time; the first is `0`."""
    words = ("BLOCK", round(seconds * 1000), "STREAMS", keys.SUBSCRIPTION_CHANGES, after)
    streams = yield from command("XREAD", *words)
    return streams[0][1][-1][0] if streams else after
