"""`where` on routes and rules, and what `route test` says of a rule that fails."""

import json
import re

import psutil
import pytest

from dingbus.ingress import rules
from dingbus.ingress.providers.request import Request
from dingbus.model.expressions import check_expression
from dingbus.model.route import Route
from tests.harness import until
from tests.ingress.helpers import Ingress, event_ids

FORM = {"content-type": "application/x-www-form-urlencoded"}
UPLOAD = (
    b'--b\r\nContent-Disposition: form-data; name="report"; filename="r.txt"\r\n\r\n'
    b"failed\r\n--b--\r\n"
)
MULTIPART = {"content-type": "multipart/form-data; boundary=b"}
# Few iterations, so that only the limit on time stops them.
SLOW = "payload.n.all(x, payload.n == payload.n)"
DOUBLING = '["0123456789"]' + ".map(x, x + x + x + x)" * 20 + '[0].contains("x")'
MANY = {"n": list(range(9000))}


def routed_to(where, body, headers=None):
    route = Route.model_validate({"to": "ops", "where": where})
    request = Request(body if isinstance(body, bytes) else json.dumps(body).encode(), headers or {})
    routed = rules.apply("in", route, request, rules.read(route, request))
    return " ".join(envelope["recipient"] for envelope in routed.envelopes)


@pytest.mark.parametrize(
    ("where", "body", "headers", "to"),
    [
        ('payload.a.b != "bot"', {"a": {"b": "ada"}}, None, "ops"),
        ('payload.a.b != "bot"', {"a": {"b": "bot"}}, None, ""),
        ('payload.a.b != "bot"', {"a": {}}, None, ""),
        ('payload.a.b != "bot"', {"a": None}, None, ""),
        ("payload.a[2] == 1", {"a": [1]}, None, ""),
        ('payload.a.contains("x")', {"a": None}, None, ""),
        ("payload.a == 1 || payload.b == 1", {"b": 1}, None, "ops"),
        ("!has(payload.a)", {"b": 1}, None, "ops"),
        ("payload.a > 1 && payload.b == 2.0", b'{"a": 1.10, "b": 2}', None, "ops"),
        ("payload.a > 1", b'{"a": 1%s, "b": NaN, "c": "\\ud83d"}' % (b"0" * 400), None, "ops"),
        ('payload.a.contains("late")', {"a": "\0 late"}, None, "ops"),
        ('payload.a.exists(x, x.b.matches("^u"))', {"a": [{}, {"b": "urgent"}]}, None, "ops"),
        ('event == "deploy" && headers["x-a"] == "1"', {"type": "deploy"}, {"x-a": "1"}, "ops"),
        ('event == "deploy"', {}, None, ""),
        ('headers.exists(name, name.startsWith("auth"))', {}, {"authorization": "x"}, ""),
        ("payload.exists(x, x == 1)", [1], None, "ops"),
        ('payload.a == "x y"', b"a=x+y", FORM, "ops"),
        ('payload.a != "x y"', b"a=x+y", FORM, ""),
        ('headers["x-a"] == "1"', b"damaged {", {"x-a": "1"}, "ops"),
        ('headers["x-a"] == "1" && payload.a == 1', b"damaged {", {"x-a": "2"}, ""),
        # What it could not read is not dropped.
        ("payload.a == 1", b'{"a": 1', None, "postmaster"),
        ("has(payload.a)", b'{"a": 1', None, "postmaster"),
        ('event == "deploy"', b'{"type": "deploy"', None, "postmaster"),
        ("payload.a == 1", [{"a": 1}], None, "postmaster"),
        ("payload.a.b == 1", {"a": [{"b": 1}]}, None, "postmaster"),
        ("payload.a.b == 1", {"a": '{"b": 1}'}, None, "postmaster"),
        ('payload.a == "1"', b"a=1&a=2", FORM, "postmaster"),
        ('payload.status == "failed"', b"level=error status=failed", FORM, "postmaster"),
        ('payload.report == "failed"', UPLOAD, MULTIPART, "postmaster"),
        ('payload.report.filename == "other"', UPLOAD, MULTIPART, ""),
        ("payload.a > 1", {"a": "2"}, None, "postmaster"),
        ("payload.a", {"a": "yes"}, None, "postmaster"),
        ("payload.n.all(x, x >= 0)", {"n": [0] * 10_001}, None, "postmaster"),
        (SLOW, MANY, None, "postmaster"),
        (DOUBLING, {}, None, "postmaster"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_who_gets_an_event(where, body, headers, to):
    assert routed_to(where, body, headers) == to


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("payload.a ==", "line 1, column 13, at the end: Syntax error"),
        ("true &&\n  paylod.a == 1", "line 2, column 9, at `.a == 1`: undeclared"),
        ('payload.a = "é"', "line 1, column 11"),
        ("event == 1", "column 7"),
        ("1 + 1", "must give true or false"),
        (" ", "must not be empty"),
        ('payload.a.matches("(")', 'column 19, at `"(")`: invalid regular expression'),
        ('headers["X-Via"] == "a"', "write x-via"),
        ('headers.authorization == "a"', "may hold a secret"),
        ("true || " * 125 + "true", "limit of 1,000 characters"),
        ("[1].all(x, " * 4 + "true" + ")" * 4, "limit of 3 nested loops"),
        ("(" * 100 + "true" + ")" * 100, "recursion limit"),
        ('event == "\udc80"', "column 11"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_expression_is_refused(where, words):
    with pytest.raises(ValueError, match=re.escape(words)):
        check_expression(where)


def test_text_and_comments_are_not_taken_for_code():
    where = """event == 'headers.Cookie .all(.all(.all(.all(' // .matches("(")"""
    assert check_expression(where) == where


ROUTES = """
[routes.in]
where = 'payload.sender != "bot"'
delay = "1h"
group = "pr-{{payload.n}}"

[[routes.in.rules]]
to = "ops"
where = "payload.n > 5"
at = 2020-01-01T00:00:00Z
expires = "2999-01-01T00:00Z"

[[routes.in.rules]]
to = "dev"
filter = { run = { state = ["failed", "late"] } }

[[routes.in.rules]]
to = "dev"
event = "deploy"
"""


def test_route_test_names_what_each_rule_failed_on(user):
    def trial(**payload):
        return user("route", "test", "in", "-", "--json", stdin=json.dumps(payload))

    (user.folder / "dingbus.toml").write_text(ROUTES)
    assert trial(sender="ada", type="push", run={"state": "ok"}).err.splitlines() == [
        "routes.in.rules.0 (to ops) does not match. "
        "where: `payload.n > 5` needs payload.n, which it lacks.",
        "routes.in.rules.1 (to dev) does not match. "
        'filter: run.state must be ["failed", "late"], and is "ok".',
        "routes.in.rules.2 (to dev) does not match. event: it asks for deploy, and this is push.",
        "No rule matches, so this would make no message.",
    ]
    assert 'where: `payload.sender != "bot"` is false' in trial(sender="bot").err
    ops, dev = trial(sender="ada", n=7, type="deploy").lines
    assert (ops["at"], ops["group"], dev["delay"]) == ("2020-01-01T00:00:00.000Z", "pr-7", 3600)
    assert "filter: run must be" in ops["mismatches"][0]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("n > 5", "n >", "routes.in.rules.0.where: line 1, column 12"),
        ('delay = "1h"', 'delay = "1h"\nat = 2030-01-01', "delay or at, not both"),
        ('"1h"', '"soon"', "routes.in.delay: 'soon' is not a duration"),
    ],
)
def test_a_mistake_in_the_file_is_named(user, old, new, words):
    (user.folder / "dingbus.toml").write_text(ROUTES.replace(old, new))
    assert words in user("check", status=2).err


def test_requests_and_dropped_files_pass_it(user, bus):
    for name in ("ops", "dev"):
        bus.add_recipient(name)
    ingress = Ingress(user, ROUTES)
    assert ingress.event("/in", "own", {"sender": "bot", "n": 9}).receipts == []
    [evaluator] = psutil.Process(ingress.process.pid).children()
    evaluator.kill()
    ingress.event("/in", "both", {"sender": "ada", "n": 9, "type": "deploy"})
    for name, n in (("small.json", 1), ("large.json", 6)):
        payload = {"sender": "ada", "n": n, "type": "push"}
        (user.home / "inbox" / "in" / name).write_text(json.dumps(payload))
    until(lambda: len(list((user.home / "inbox" / "in" / "archive").glob("*"))) == 2)

    assert event_ids(bus, "ops") == ["both", "large.json"]
    [later] = bus.ls("dev", scheduled=True)
    assert (later.group, event_ids(bus, "dev"), event_ids(bus, "postmaster")) == ("pr-9", [], [])


def test_asking_for_a_type_that_a_file_cannot_have_is_reported(user, bus):
    Ingress(user, '[routes.gh]\nkind = "github"\nto = "postmaster"\nwhere = \'event == "push"\'')
    (user.home / "inbox" / "gh" / "a.json").write_text("{}")
    [alert] = until(lambda: bus.ls("postmaster"))
    assert "this event names none" in bus.read(alert.id).text


def test_a_file_without_expressions_does_not_load_the_library(user):
    without = "import sys; sys.modules['cel_expr_python'] = None; import dingbus.__main__"
    file = user.folder / "dingbus.toml"
    file.write_text('[routes.in]\nto = "postmaster"\n')
    assert user("-c", without, "route", "test", "in", "-", stdin="{}", program="python").out
    file.write_text(ROUTES)
    assert "cel-expr-python" in user("-c", without, "check", program="python", status=2).err
