"""Filters, templates and several rules on a route; and `route test`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from dingbus.ingress.filters import is_subset
from dingbus.model.documents import Number
from dingbus.model.route import Route
from tests.harness import until
from tests.ingress import helpers
from tests.ingress.helpers import stored

ROUTES = """
[routes.ci]
kind = "github"
to = "dev"
filter = { repository = { full_name = "acme/api" } }
priority = "low"

[[routes.ci.rules]]
event = "workflow_run.completed"
filter = { workflow_run = { conclusion = "failure" } }
to = ["dev", "ops"]
subject = "CI failed on {{payload.workflow_run.head_branch}}"
priority = "high"

[[routes.ci.rules]]
event = ["workflow_run", "pull_request"]

[routes.worded]
to = "dev"
source = "monitor"
event_id = "{{ payload.id }}"
subject = "{{payload.items.0.name}} via {{headers.X-Via}}"
body = "{{payload.text}}"
supersede = "{{payload.host}}"
expires = "1h"
"""
FAILED = {
    "action": "completed",
    "repository": {"full_name": "acme/api"},
    "workflow_run": {"conclusion": "failure", "head_branch": "main", "name": "Tests"},
}


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    with helpers.shared_ingress(
        tmp_path_factory.mktemp("rules"), ROUTES, ["dev", "ops"]
    ) as running:
        yield running


def from_github(ingress, event, delivery, payload):
    headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": delivery}
    return stored(ingress, ingress.post("/ci", payload, headers))


def worded(ingress, **payload):
    whole = {"items": [{"name": "disk"}], "text": "", "host": payload.get("id"), **payload}
    return ingress.post("/worded", whole, {"X-Via": "cron"})


def test_a_recipient_gets_one_message_from_the_first_rule_that_matches(ingress):
    messages = from_github(ingress, "workflow_run", "1", FAILED)
    assert [(each.recipient, each.subject, each.priority) for each in messages] == [
        ("dev", "CI failed on main", "high"),
        ("ops", "CI failed on main", "high"),
    ]


def test_a_rule_takes_its_defaults_from_the_route(ingress):
    passed = {**FAILED, "workflow_run": {"conclusion": "success", "name": "Tests"}}
    [message] = from_github(ingress, "workflow_run", "2", passed)
    assert (message.recipient, message.priority) == ("dev", "low")
    assert message.subject == "acme/api workflow_run completed (success): Tests"


def test_what_no_rule_matches_is_accepted_and_makes_nothing(ingress):
    assert from_github(ingress, "push", "3", FAILED) == []
    elsewhere = {**FAILED, "repository": {"full_name": "acme/web"}}
    assert from_github(ingress, "workflow_run", "4", elsewhere) == []


def test_templates_read_the_payload_and_headers_and_evaluate_nothing(ingress):
    text = "{{payload.id}} {{headers.x-via}} $(id) {0} \\1"
    [message] = stored(ingress, worded(ingress, id=17, text=text))
    assert (message.source, message.event_id) == ("monitor", "17")
    assert (message.subject, message.text) == ("disk via cron", text)
    assert message.expires_at


def test_a_subject_from_a_template_is_cut_to_one_line(ingress):
    [message] = stored(ingress, worded(ingress, id="long", items=[{"name": "a\n" * 2000}]))
    assert (len(message.subject), message.subject[:3]) == (1000, "a a")


def test_a_missing_path_is_shown_and_the_event_is_still_stored(ingress):
    reply = ingress.post("/worded", {"title": "The default", "id": None})
    [message] = stored(ingress, reply)
    assert (message.subject, json.loads(message.body)["title"]) == ("The default",) * 2
    for path in ("payload.id", "payload.items.0.name", "payload.text", "payload.host"):
        assert path in " ".join(reply.json["warnings"])
        assert path in ingress.log


def test_a_newer_event_supersedes_one_with_the_same_key(ingress):
    for event_id in ("old", "new"):
        assert worded(ingress, id=event_id, host="dev3").receipts
    until(lambda: ingress.bus.ls("dev", event_id="new"))
    assert not ingress.bus.ls("dev", event_id="old")


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, True),
        ({"a": {"b": 1}}, {"a": "b"}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": False}, {"a": 0}, False),
        ({"a": 1}, {"a": "1"}, False),
        ({"a": 1}, {"a": 1.0}, True),
        ({"a": ""}, {}, False),
        ([{"name": "bug"}], [{"name": "ui"}, {"name": "bug", "id": 1}], True),
        (["a", "b"], ["a"], False),
        ({"status": ["failed", "late"]}, {"status": "late"}, True),
        ({"status": ["failed", "late"]}, {"status": "fine"}, False),
        ({"status": ["failed", "late"]}, {}, False),
        ([{"name": "bug"}, {"name": "ui"}], {"name": "ui", "id": 1}, True),
        (1.5, Number("1.50"), True),
        ("1.5", Number("1.5"), False),
        ([1, 2], True, False),
        ([], "a", False),
    ],
)
def test_a_filter_is_a_recursive_subset(wanted, found, expected):
    assert is_subset(wanted, found) is expected


documents = st.recursive(
    st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(documents, documents)
def test_more_in_the_payload_never_breaks_a_match_and_more_in_the_filter_does(part, rest):
    assert is_subset({"x": [part]}, {"x": [rest, part], "y": rest})
    assert not is_subset({"x": part, "y": rest}, {"x": part})


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"subject": "{{ payload.a | upper }}"}, "is not a path"),
        ({"subject": "{{7*7}}"}, "is not a path"),
        ({"subject": "{{payload.a"}, "never closed"),
        ({"body": "{{headers.Authorization}}"}, "secret into a message"),
        ({"event_id": "daily"}, "must read the event"),
        ({"rate_limit": 60}, "is not a rate"),
        ({"secret_env": ["A", "B", "C"]}, "one variable, or two"),
        ({"secret_env": "A", "open": True}, "without a secret"),
        ({"to": []}, "must not be empty"),
    ],
)
def test_a_mistake_in_a_route_is_refused_when_it_is_declared(table, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Route.model_validate({"to": "dev", **table})


def test_a_rate_may_be_written_in_capitals():
    assert Route.model_validate({"to": "dev", "rate_limit": "60/1M"}).rate_limit == (60, 60)


def test_route_test_shows_the_messages_and_needs_no_bus(newcomer):
    (newcomer.folder / "dingbus.toml").write_text(ROUTES)
    (newcomer.folder / "failed.json").write_text(json.dumps(FAILED))
    trial = ("route", "test", "CI", "failed.json")

    shown = newcomer(*trial, "--event", "workflow_run", "--json").lines
    assert [(each["recipient"], each["subject"]) for each in shown] == [
        ("dev", "CI failed on main"),
        ("ops", "CI failed on main"),
    ]
    assert json.loads(shown[0]["body"]) == FAILED
    text = newcomer(*trial, "-H", "X-GitHub-Event: workflow_run", "-H", "X-GitHub-Delivery: d9").out
    assert "CI failed on main" in text
    assert "d9" in text
    untyped = newcomer(*trial)
    assert not untyped.out
    assert "names none" in untyped.err
    assert "--event" in untyped.err
    assert "Did you mean worded" in newcomer("route", "test", "wordd", "-", status=3).err
    assert not newcomer.home.exists()
