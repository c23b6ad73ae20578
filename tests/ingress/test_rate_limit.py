"""`rate_limit`: what it counts, and what becomes of the excess."""

import pytest

from tests.harness import until
from tests.ingress import helpers
from tests.ingress.helpers import BEARER, Ingress, event_ids, stored

ROUTES = """
[routes.limited]
to = "ops"
secret_env = "HOOK_SECRET"
filter = { ok = false }
rate_limit = "2/1h"

[routes.alerts]
kind = "alertmanager"
to = "ops"
rate_limit = "1/h"
"""
GITHUB = """
[routes.other]
to = "ops"

[routes.github]
kind = "github"
to = "ops"
rate_limit = "{}"
"""


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    with helpers.shared_ingress(tmp_path_factory.mktemp("rate"), ROUTES, ["ops"]) as running:
        yield running


def push(ingress, delivery):
    return ingress.post("/github", {}, {"X-GitHub-Event": "push", "X-GitHub-Delivery": delivery})


def test_only_what_makes_a_message_is_counted(ingress):
    def post(key, body):
        return ingress.post("/limited", body, {**BEARER, "Idempotency-Key": key})

    failure = {"ok": False}
    assert {ingress.post("/limited", failure).status for _ in range(3)} == {401}
    assert [post("noise", {"ok": True}).receipts for _ in range(3)] == [[]] * 3
    assert [post(f"x{n}", b"<unreadable/>").status for n in range(3)] == [202, 202, 429]
    for key in ("a", "a", "a", "b", "a"):
        assert stored(ingress, post(key, failure))

    reply = post("c", failure)
    assert (reply.status, reply.json["error"]) == (429, "rate_limited")
    assert 0 < int(reply.headers["Retry-After"]) <= 1800
    assert post("noise", {"ok": True}).receipts == []


def test_alertmanager_is_slowed_with_a_503(ingress):
    groups = [[{"fingerprint": name, "startsAt": "0", "status": "firing"}] for name in "aab"]
    replies = [ingress.post("/alerts", {"alerts": alerts}) for alerts in groups]
    assert [reply.status for reply in replies] == [202, 202, 503]
    assert replies[-1].headers["Retry-After"]


def test_githubs_excess_waits_its_turn_survives_a_kill_and_holds_up_nobody(user, bus):
    bus.add_recipient("ops")
    ingress = Ingress(user, GITHUB.format("1/1h"))
    outcomes = [push(ingress, name).outcomes for name in "abcdea"]
    assert outcomes == [["created"], *[["spooled"]] * 4, ["deduplicated"]]
    assert ingress.event("/other", "x").outcomes == ["created"]
    ingress.process.kill()

    ingress = Ingress(user, None)  # With a full allowance, of one.
    until(lambda: event_ids(bus, "ops") == ["a", "x", "b"])
    assert push(ingress, "f").outcomes == ["spooled"]
    assert event_ids(bus, "ops") == ["a", "x", "b"]

    (user.folder / "dingbus.toml").write_text(GITHUB.format("2/1s"))
    until(lambda: event_ids(bus, "ops") == list("axbcdef"))


def test_repeats_that_wait_in_the_excess_cost_nothing(user, bus):
    bus.add_recipient("ops")
    ingress = Ingress(user, GITHUB.format("1/1h"))
    assert [push(ingress, name).status for name in "abbxbcd"] == [202] * 7
    bus.emit("ops", source="route:github", event_id="x")  # As by another ingress.
    (user.folder / "dingbus.toml").write_text(GITHUB.format("2/1h"))
    until(lambda: event_ids(bus, "ops") == list("axbc"))


def test_the_excess_of_a_route_that_is_removed_is_delivered(user, bus):
    bus.add_recipient("ops")
    ingress = Ingress(user, GITHUB.format("1/1h"))
    assert [push(ingress, name).status for name in "abc"] == [202] * 3
    (user.folder / "dingbus.toml").write_text("[recipients.ops]")
    until(lambda: event_ids(bus, "ops") == list("abc"))
    assert push(ingress, "d").status == 404


def test_status_shows_the_excess_and_a_file_of_it_that_was_emptied_is_reported(user, bus):
    bus.add_recipient("ops")
    ingress = Ingress(user, GITHUB.format("1/1h"))
    assert [push(ingress, name).status for name in "abc"] == [202] * 3
    assert "2 spooled" in user("status").out
    min((user.home / "excess" / "spool" / "waiting" / "github").iterdir()).write_bytes(b"")

    (user.folder / "dingbus.toml").write_text(GITHUB.format("9/1s"))
    until(lambda: event_ids(bus, "ops") == list("ac"))
    [alert] = bus.wait("postmaster", timeout=0)
    assert "empty. It has lost 1 event for github" in alert.text
    assert "spool/lost" in user("doctor", status=1).out
