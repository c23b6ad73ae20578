"""What the bus knows of routes: enough for a client, which has no `dingbus.toml`, to subscribe.

A client can write this too, so an ingress goes by its own file.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from dingbus.errors import Refused
from dingbus.model.names import did_you_mean, nearest
from dingbus.model.subscription import may_subscribe
from dingbus.store import keys
from dingbus.store.backend.steps import Steps, operation, script, whole_hash
from dingbus.store.records import known_fields


class KnownRoute(NamedTuple):
    name: str
    subscribers: list[str]
    declared_in: str

    def admits(self, recipient: str) -> bool:
        return may_subscribe(recipient, tuple(self.subscribers))

    def encode(self) -> str:
        return json.dumps(self._asdict())


@operation
def known() -> Steps[dict[str, KnownRoute]]:
    stored = yield from whole_hash(keys.ROUTES)
    return {
        key.decode(): known_fields(KnownRoute, json.loads(each)) for key, each in stored.items()
    }


@operation
def announce(
    file: str, subscribers: Mapping[str, Sequence[str]], *, only_missing: bool = False
) -> Steps[None]:
    """Make a file's routes known, and forget those that it no longer has."""
    before = yield from known.steps()
    changes = {
        key: "" for key, each in before.items() if each.declared_in == file and not only_missing
    }
    for name, globs in subscribers.items():
        key, route = name.lower(), KnownRoute(name, list(globs), file)
        changes[key] = route.encode()
        if key in before and (only_missing or before[key] == route):
            del changes[key]
    pairs = list(changes.items())
    for start in range(0, len(pairs), keys.PAGE):
        page = chain.from_iterable(pairs[start : start + keys.PAGE])
        yield from script("subscriptions/announce", *page)


def admitting(recipient: str, routes: Mapping[str, KnownRoute]) -> list[str]:
    return sorted(each.name for each in routes.values() if each.admits(recipient))


def refusal(route: str, recipient: str, routes: Mapping[str, KnownRoute]) -> Refused | None:
    """Why this recipient gets nothing from that route."""
    if not (found := routes.get(route.lower())):
        names = [each.name for each in routes.values()]
        fix = "A route is known once `dingbus apply` or `dingbus serve` has read its file."
        if others := admitting(recipient, routes):
            fix = f"{recipient} may subscribe to {', '.join(others[:20])}."
        fix = did_you_mean(nearest(route, names), fix)
        return Refused("unknown_route", f"There is no route {route}. {fix}", route=route)
    if not found.admits(recipient):
        return Refused(
            "not_a_subscriber",
            f"{recipient} may not subscribe to {found.name}. That needs its name in `subscribers` "
            f"of [routes.{found.name}], in {found.declared_in}.",
            route=found.name,
            recipient=recipient,
        )
    return None
