"""An ingress's copy of the subscriptions. Each request checks it, if Redis answers."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from pathlib import Path

from dingbus.ingress.intake import Intake
from dingbus.ingress.subscribers.memory import Known, Memory
from dingbus.model.route import Route
from dingbus.model.subscription import Subscription, has_expired, may_subscribe
from dingbus.model.times import from_millis, local_millis
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.maintenance import alerts
from dingbus.store.subscriptions import arrivals, routes, subscriptions
from dingbus.store.subscriptions.arrivals import Arrival, Noted

_SECONDS_TO_LISTEN = 0.5


class Roster:
    def __init__(self, home: Path, store: Store, intake: Intake, file: str) -> None:
        self._store, self._intake, self._file = store, intake, file
        self._memory = Memory(home)
        self._is_needed = threading.Event()  # Once a route takes subscribers.
        self._lock, self._loading = threading.Lock(), threading.Lock()
        self._subscribers: dict[str, Sequence[str]] = {}
        self._announced: object = None
        self._known: Known | None = None  # Until a route has subscribers.
        self._ending: set[str] = set()  # Their last event is being stored.
        self._ended: set[str] = set()  # Redis is still to hear of these.
        self._alerts: dict[str, tuple[str, str, str]] = {}  # And of these, by their cause.
        self._last_change = b"0"

    def follow(self, declared: Mapping[str, Route]) -> None:
        if self._known is None and any(route.subscribers for route in declared.values()):
            self._ended, self._known = self._memory.ended(), self._memory.known()
            self._is_needed.set()
        self._subscribers = {name: route.subscribers for name, route in declared.items()}

    def announce(self, store: Store) -> None:
        """Keep the routes known on the bus. To be called again and again."""
        subscribers = self._subscribers
        is_old = subscribers is self._announced
        routes.announce(store, self._file, subscribers, only_missing=is_old)
        if not is_old:
            known = routes.known(store)
            for _, each in subscriptions.everything(store):
                if refusal := routes.refusal(each.route, each.recipient, known):
                    self.alert(each, "is suspended", f"{refusal} It goes on if that is mended.")
            self._announced = subscribers
        self._pass_on(store)

    def listen(self) -> None:
        """Learn of a change at once, since Redis may be gone by the next request."""
        if not self._is_needed.wait(_SECONDS_TO_LISTEN) or self._known is None:
            return
        noted = self._note(self._store, [])
        now = from_millis(noted.now)
        self._ended |= {s.id for _, s in self._known.subscriptions if has_expired(s, now)}
        self._last_change = subscriptions.next_change(
            self._store, self._last_change, _SECONDS_TO_LISTEN
        )
        self._note(self._store, [])

    def subscribed(
        self, name: str, route: Route, event_ids: Sequence[str | None]
    ) -> list[list[Subscription]]:
        """For each event, the subscriptions that stood when it first came and stand now."""
        hashes = {each: _hash(name, each) for each in event_ids if each}
        firsts = self._memory.first_versions(list(hashes.values()))
        source = route.source_for(name)
        coming = [
            Arrival(
                each, firsts.get(each), [gate.gate_key(to, source, i) for to in route.recipients]
            )
            for i, each in hashes.items()
        ]
        noted = self._intake.ask(partial(self._note, coming=coming))
        gone = {*self._ending, *self._ended}  # Before the copy, which drops them before this does.
        version, stored = self._known or Known(0, [])
        on_the_bus = noted.first_versions if noted else [version] * len(coming)
        for arrival, first in zip(coming, on_the_bus, strict=True):
            firsts[arrival.hash] = min(first, firsts.get(arrival.hash, first))
        self._memory.note_arrivals(firsts)

        now, key = from_millis(noted.now if noted else local_millis()), name.lower()
        standing = [
            (made, each)
            for made, each in stored
            if each.route.lower() == key
            and each.id not in gone
            and not has_expired(each, now)
            and may_subscribe(each.recipient, route.subscribers)
        ]
        met = (firsts[hashes[each]] if each else version for each in event_ids)
        return [[each for made, each in standing if made <= first] for first in met]

    def claim(self, subscription_id: str) -> bool:
        """Whether the caller's event is the one that ends it. `release` must follow."""
        with self._lock:
            stands = self._known and any(s.id == subscription_id for _, s in self._known[1])
            if not stands or subscription_id in self._ending or subscription_id in self._ended:
                return False
            self._ending.add(subscription_id)
            return True

    def release(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._ending.difference_update(ids)

    def end(self, ids: Collection[str]) -> None:
        self._memory.set_ended(ids, is_owed=True)
        with self._lock:
            self._ended.update(ids)
        self._intake.ask(self._pass_on)

    def alert(self, subscription: Subscription, what: str, why: str) -> None:
        """Tell its recipient, at most once a day."""
        cause = f"{subscription.id} {what} {from_millis(local_millis()):%F}"
        subject = f"Your subscription {subscription.id} on {subscription.route} {what}"
        self._alerts[cause] = subscription.recipient, subject, f"{why}\n"

    def _note(self, store: Store, coming: Sequence[Arrival]) -> Noted:
        noted = arrivals.note(store, coming)
        if self._known and noted.version != self._known.version:
            with self._loading:
                # Asked again, or a thread that waited here would put an older version back.
                version = arrivals.note(store, []).version
                if version != self._known.version:
                    self._known = Known(version, subscriptions.everything(store))
                    self._memory.keep(self._known)
        return noted

    def _pass_on(self, store: Store) -> None:
        """Tell Redis what has happened here."""
        if ended := set(self._ended):
            subscriptions.remove(store, ended)
            self._note(store, [])
            self._memory.set_ended(ended, is_owed=False)
            with self._lock:
                self._ended -= ended
        for cause, (to, subject, body) in list(self._alerts.items()):
            alerts.tell(store, to, kind="subscription", cause=cause, subject=subject, body=body)
            self._alerts.pop(cause, None)


def _hash(route: str, event_id: str) -> str:
    return blake2b(f"{route.lower()}\0{event_id}".encode(), digest_size=16).hexdigest()
