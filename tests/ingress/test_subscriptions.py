"""A recipient adds a rule for itself, and gets each event that it asked for once."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dingbus import Refused
from dingbus.model import limits
from dingbus.store import keys
from dingbus.store.subscriptions import routes
from tests.harness import until
from tests.ingress.helpers import Ingress, event_ids
from tests.ingress.test_where import MANY, SLOW

ROUTES = """
[routes.in]
subscribers = ["dev*"]
where = '!has(payload.bot)'
priority = "low"

[routes.both]
to = "ops"
subscribers = ["dev*", "ops"]

[routes.limited]
subscribers = "dev1"
rate_limit = "1/1h"

[routes.alerts]
kind = "alertmanager"
subscribers = "dev1"

[routes.closed]
to = "ops"
"""
LAST = {"where": "payload.n == 7", "until": "payload.closed"}


@pytest.fixture
def ingress(user, bus):
    for name in ("ops", "dev1", "Dev2"):
        bus.add_recipient(name)
    return Ingress(user, ROUTES)


def reached(ingress, key, payload, path="/in"):
    return [each["recipient"] for each in ingress.event(path, key, payload).receipts]


def remembered(user):
    with closing(sqlite3.connect(user.home / "subscriptions.sqlite")) as disk:
        return str(disk.execute("SELECT * FROM known").fetchall())


def test_from_subscribe_to_unsubscribe(user, bus, ingress):
    options = ("--where", "payload.n == 7", "--group", "pr-{{payload.n}}", "--expires", "7d")
    new = user("subscribe", "IN", "--as", "dev2", *options, "--json").json
    assert reached(ingress, "a", {"n": 7}) == ["Dev2"]
    for key, payload in enumerate([{"n": 8}, {}, {"n": 7, "bot": True}]):
        assert reached(ingress, key, payload) == []
    assert reached(ingress, "other-route", {"n": 7}, "/both") == ["ops"]
    [message] = bus.ls("dev2")
    assert (message.source, message.priority, message.group) == ("route:in", "low", "pr-7")

    assert {"outcome": "subscribed", **user("subscriptions", "--json").json} == new
    assert "payload.n == 7" in user("subscriptions", "dev2").out
    assert user("subscriptions", "dev1", "--json").lines == []
    user("unsubscribe", new["id"])
    assert reached(ingress, "b", {"n": 7}) == []
    assert (
        user("unsubscribe", new["id"], "--json", status=3).json["error"] == "unknown_subscription"
    )
    assert event_ids(bus, "postmaster") == []


def test_refusals_store_nothing(user, bus):
    bus.add_recipient("dev1")
    bus.add_recipient("ops")
    (user.folder / "dingbus.toml").write_text(ROUTES)
    user("apply")
    for route, name, more, status, words in [
        ("bothh", "dev1", (), 3, "Did you mean both?"),
        ("in", "ops", (), 3, "ops may not subscribe to in"),
        ("closed", "dev1", (), 3, "dev1 may not subscribe"),
        ("in", "dev9", (), 3, "There is no recipient dev9"),
        ("in", "dev1", ("--until", "payload.a =="), 2, "until: line 1, column 13"),
        ("in", "dev1", ("--expires", "7"), 2, "give it a unit"),
        ("in", "dev1", ("--expires", "2020-01-01"), 2, "in the past"),
        ("in", "dev1", ("--group", "{{n}}"), 2, "is not a path"),
    ]:
        result = user("subscribe", route, "--as", name, "--where", "true", *more, status=status)
        assert words in result.err
    assert bus.subscriptions() == []


def test_keys_that_a_later_version_stored_are_passed_over(bus, server):
    routes.announce(bus._store, "file", {"in": ["*"]})
    bus.add_recipient("dev1")
    subscription = bus.subscribe("in", "dev1", where="true")
    for key in (keys.ROUTES, keys.SUBSCRIPTIONS):
        [(field, stored)] = server.client.hgetall(key).items()
        server.client.hset(key, field, json.dumps({**json.loads(stored), "later": 1}))
    assert bus.subscriptions() == [subscription]


def test_their_number_is_limited(any_bus, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS_OF_ONE", 2)
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 3)
    routes.announce(any_bus._store, "file", {"in": ["*"]})
    for name in "ab":
        any_bus.add_recipient(name)

    def subscribe(name, **options):
        return any_bus.subscribe("in", name, where="true", **options)

    subscribe("a", expires="1ms")
    until(lambda: not any_bus.subscriptions())
    subscribe("a"), subscribe("a")
    with pytest.raises(Refused, match="a is at its limit of 2"):
        subscribe("a")
    subscribe("b")
    with pytest.raises(Refused, match="The bus is at its limit of 3"):
        subscribe("b")
    any_bus.retire("a")
    assert subscribe("b") == any_bus.subscriptions()[1]


def test_a_rule_and_two_subscriptions_make_one_message(bus, ingress):
    for name in ("ops", "dev1", "dev1"):
        bus.subscribe("both", name, where="true")
    assert reached(ingress, "a", {}, "/both") == ["ops", "dev1"]


def test_one_event_ends_it_however_many_race(bus, ingress):
    bus.subscribe("in", "dev1", **LAST)
    assert reached(ingress, "another's", {"n": 8, "closed": True}) == []
    assert reached(ingress, "open", {"n": 7}) == ["dev1"]
    with ThreadPoolExecutor(8) as pool:
        racing = pool.map(lambda n: reached(ingress, n, {"n": 7, "closed": True}), range(8))
    assert sorted(racing)[-2:] == [[], ["dev1"]]
    assert bus.subscriptions() == []
    assert reached(ingress, "after", {"n": 7}) == []


def test_it_ends_in_the_middle_of_a_request(bus, ingress):
    bus.subscribe("alerts", "dev1", where="true", until='event == "resolved"')
    states = enumerate(["firing", "resolved", "firing"])
    alerts = [{"fingerprint": str(n), "startsAt": "t", "status": each} for n, each in states]
    ingress.post("/alerts", {"alerts": alerts})
    assert event_ids(bus, "dev1") == ["0/t/firing", "1/t/resolved"]


def test_a_last_event_that_was_refused_ends_nothing(bus, ingress):
    new = bus.subscribe("limited", "dev1", **LAST)
    assert reached(ingress, "a", {"n": 7}, "/limited") == ["dev1"]
    for _ in range(2):
        assert ingress.event("/limited", "b", {"n": 7, "closed": True}).status == 429
    assert bus.subscriptions() == [new]


def test_a_redelivery_reaches_nobody_who_subscribed_since(user, server, bus, ingress):
    assert reached(ingress, "early", {}) == []
    assert reached(ingress, "early", {}, "/both") == ["ops"]
    for route in ("in", "both"):
        bus.subscribe(route, "dev1", where="true", until="true")
    second = Ingress(user, None, env={"DINGBUS_HOME": str(user.folder / "second")})
    assert reached(ingress, "early", {}) == reached(second, "early", {}) == []
    server.client.delete(*server.client.keys(keys.ARRIVAL + "*"))  # As an import leaves it.
    assert reached(second, "early", {}, "/both") == ["ops"]
    assert reached(second, "new", {}) == ["dev1"]


def test_while_redis_is_away_the_last_known_ones_hold(user, server, bus, ingress):
    assert reached(ingress, "early", {"n": 7}) == []
    new = bus.subscribe("in", "dev1", **LAST)
    until(lambda: new.id in remembered(user))
    server.kill()

    def restarted(running):
        running.process.kill()
        running.process.wait()
        return Ingress(user, None)

    assert reached(ingress, "a", {"n": 7}) == ["dev1"]
    ingress = restarted(ingress)
    assert reached(ingress, "early", {"n": 7}) == []
    assert reached(ingress, "last", {"n": 7, "closed": True}) == ["dev1"]
    ingress = restarted(ingress)
    assert reached(ingress, "after", {"n": 7}) == []

    server.start()
    until(lambda: not bus.subscriptions() and event_ids(bus, "dev1") == ["a", "last"])
    bus.subscribe("in", "dev2", where="true")
    until(lambda: reached(ingress, "fresh", {}) or ingress.post("/in").receipts)
    assert reached(ingress, "after", {"n": 7}) == []


def test_a_dropped_file_meets_them(user, bus, ingress):
    bus.subscribe("in", "dev1", **LAST)
    (user.home / "inbox" / "in" / "a.json").write_text(json.dumps({"n": 7, "closed": True}))
    until(lambda: not bus.subscriptions())
    assert event_ids(bus, "dev1") == ["a.json"]


def test_a_request_that_none_could_read_goes_to_postmaster(bus, ingress):
    bus.subscribe("both", "dev1", where="payload.n == 7")
    assert reached(ingress, "a", b'{"n": 7', "/both") == ["ops", "postmaster"]
    assert "whether this is for dev1" in bus.ls("postmaster")[0].subject


def test_a_failing_expression_troubles_only_its_owner(bus, ingress):
    slow = bus.subscribe("in", "dev1", where=SLOW)
    wrong = bus.subscribe("in", "dev1", where="payload.n > 1")
    sound = bus.subscribe("in", "dev2", where="size(payload.n) > 1")
    for key in "ab":
        assert reached(ingress, key, MANY) == ["Dev2"]
    assert bus.subscriptions() == [wrong, sound]
    until(lambda: len(bus.ls("dev1")) > 1)
    assert [(each.source, each.subject) for each in bus.ls("dev1")] == [
        ("dingbus:subscription", f"Your subscription {slow.id} on in has ended"),
        ("dingbus:subscription", f"Your subscription {wrong.id} on in failed on an event"),
    ]
    assert event_ids(bus, "postmaster") == []


def test_one_that_overruns_ends_even_on_an_event_that_its_route_turns_away(bus, ingress):
    bus.subscribe("in", "dev1", where="true", until=SLOW)
    assert reached(ingress, "a", {**MANY, "bot": True}) == []
    assert bus.subscriptions() == []


def test_the_file_decides_who_is_admitted(user, bus, ingress):
    bus.subscribe("in", "dev1", where="true")
    file = user.folder / "dingbus.toml"
    file.write_text(ROUTES.replace('["dev*"]', '["dev2"]'))
    [alert] = until(lambda: bus.ls("dev1"))
    assert "is suspended" in alert.subject
    assert "may not subscribe" in bus.subscriptions()[0].suspended
    routes.announce(bus._store, "another file", {"in": ["*"]})
    assert reached(ingress, "a", {}) == []
    file.write_text(ROUTES)
    until(lambda: ingress.post("/in").receipts)
    file.write_text(ROUTES.replace("routes.in]", "routes.renamed]"))
    until(lambda: "no route in" in (bus.subscriptions()[0].suspended or ""))
