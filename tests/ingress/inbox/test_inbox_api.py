"""What a token that acts as a recipient can do, and what it cannot learn."""

import itertools
import shutil

import pytest

from dingbus import Refused
from dingbus.operations import results
from dingbus.store.backend.store import Store
from tests.harness import kill_tree, require, until
from tests.test_docs import examples

ACTIONS = ("read", "archive", "done", "fail", "release", "extend", "reply")
numbers = itertools.count()


def emit(api, to, body="text", **options):
    return api.bus.emit(to, body, source="s", event_id=str(next(numbers)), **options).message_id


def about(api, message_id, token="con"):
    """The answer to each request about one message."""
    path = f"/v1/messages/{message_id}"
    return [api.get(token, path), *(api.call(token, f"{path}/{each}") for each in ACTIONS)]


def test_a_message_is_seen_taken_kept_given_back_and_done(api):
    first, second = emit(api, "con", b"\xff" * 9_000), emit(api, "con")
    [seen] = api.get("con", "/v1/inbox?wait=30s&limit=1").json["messages"]
    assert (seen["id"], seen["state"], seen["delivery"]) == (first, "unread", "queued")

    asked = {"invocation": "a", "limit": 1, "lease": "1h"}
    [taken], [again] = (api.call("con", "/v1/inbox/next", asked).json["messages"] for _ in "12")
    assert (taken["id"], taken["truncated"], len(taken["body_base64"])) == (first, False, 12_000)
    assert again == taken
    assert [each["id"] for each in api.call("con", "/v1/inbox/next").json["messages"]] == [second]
    assert api.call("con", "/v1/inbox/next", {"wait": 0.01}).json == {"messages": []}

    path = f"/v1/messages/{first}"
    assert api.call("con", f"{path}/extend", {"invocation": "b"}).json["error"] == "lease_lost"
    assert api.call("con", f"{path}/extend", {"lease": "2h"}).status == 200
    assert api.call("con", f"{path}/read").json["state"] == "read"
    assert api.call("con", f"{path}/release").json["state"] == "unread"
    assert api.call("con", f"{path}/done", {"body": {"ok": 1}}).json["result"]["status"] == "done"
    assert api.bus.result(first).text == api.get("con", path).json["result"]["body"] == '{"ok":1}'
    assert api.call("con", f"{path}/fail").json["error"] == "wrong_state"
    assert api.call("con", f"/v1/messages/{second}/archive").json["state"] == "archived"


@pytest.mark.parametrize("request_line", ["GET /v1/inbox?wait=1m", "POST /v1/inbox/next"])
def test_a_poll_gets_a_scheduled_message_with_no_worker(api, request_line):
    method, path = request_line.split()
    later = emit(api, "con", delay="200ms")
    [found] = api.call("con", path, {"wait": "1m"}, method).json["messages"]
    assert found["id"] == later


def test_mail_is_sent_once_answered_and_followed(api):
    mail = {"to": "ada", "subject": "Ready?", "body": "Well?", "key": "k"}
    sent, again = api.call("con", "/v1/mail", mail), api.call("con", "/v1/mail", mail)
    assert (sent.status, again.json["outcome"]) == (202, "deduplicated")
    assert api.call("con", "/v1/mail", {**mail, "body": "Other"}).status == 409
    path = f"/v1/messages/{sent.json['message_id']}"
    api.bus.next("ada", invocation="private-name")
    answer = api.bus.reply(sent.json["message_id"], "Yes", sender="ada").message_id
    followed = api.get("con", path)
    assert (followed.json["sender"], followed.json["result"]["body"]) == ("con", "Yes")
    assert "admitted" in followed.raw.decode()
    assert "private-name" not in followed.raw.decode()
    # It can look at what it sent and follow it up, but not change it.
    assert [each.status for each in about(api, sent.json["message_id"])] == [200, *[404] * 6, 202]

    assert api.call("con", f"/v1/messages/{answer}/reply", {"body": "Good"}).status == 202
    assert [each.sender for each in api.bus.thread(answer)] == ["con", "ada", "con", "con"]


def test_anothers_message_is_as_one_that_does_not_exist(api):
    taken = emit(api, "secret-bob")
    api.bus.next("secret-bob", invocation="a")
    mail = api.bus.send("secret-bob", "hello", sender="ada", wait=0).message_id
    before = [api.bus.trace(each) for each in (taken, mail)]
    ids = (taken, mail, "0" * 13, "nonsense")
    answers = {(each.status, each.raw) for one in ids for each in about(api, one)}
    assert [status for status, _ in answers] == [404]
    assert [api.bus.trace(each) for each in (taken, mail)] == before


def test_its_own_held_mail_is_closed_to_it_also_once_declined(api):
    api.bus.add_recipient("con", inbound="ask")
    held = api.bus.send("con", "hidden", sender="ada", subject="hidden", wait=0).message_id
    assert api.call("con", f"/v1/messages/{held}/approve").status == 404
    for state in ("held", "unavailable"):
        answers = about(api, held)
        assert {each.status for each in answers} == {403, 422}
        assert b"hidden" not in b"".join(each.raw for each in answers)
        assert api.get("con", "/v1/inbox").json == {"messages": []}
        assert api.bus.trace(held).message.state == state
        api.bus.decline(held)


def test_a_held_reply_cannot_be_read_as_the_result_of_its_mail(api):
    api.bus.add_recipient("con", inbound="ask")
    sent = api.call("con", "/v1/mail", {"to": "ada", "body": "And?"}).json["message_id"]
    held = api.bus.reply(sent, "hidden", sender="ada", wait=0).message_id
    result = api.get("con", f"/v1/messages/{sent}").json["result"]
    assert (result["status"], result.get("body")) == ("done", None)
    with pytest.raises(Refused, match=f"{held} has not been approved"):
        results.result(Store(api.user.env["DINGBUS_URL"]), sent, 0, owner="con")
    assert api.bus.result(sent).text == "hidden"
    api.bus.approve(held)
    assert api.get("con", f"/v1/messages/{sent}").json["result"]["body"] == "hidden"


def test_its_mail_meets_the_tokens_limit_and_the_recipients_guards(api):
    api.bus.add_recipient("picky", allow=["ada"])
    api.bus.add_recipient("full", max_unread=1)
    emit(api, "full")
    statuses = {"secret-bob": 403, "nobody": 403, "picky": 422, "full": 429, "/tmp": 400}
    assert {to: api.call("con", "/v1/mail", {"to": to}).status for to in statuses} == statuses
    assert api.call("con", "/v1/mail", {"to": "ada", "sender": "free"}).status == 400
    repeats = [api.call("con", "/v1/mail", {"to": "ada", "body": "twice"}) for _ in "12"]
    assert repeats[1].json["error"] == "mail_repeated"
    asked = api.bus.send("con", "Hi", sender="secret-bob", wait=0).message_id
    assert api.call("con", f"/v1/messages/{asked}/reply").status == 403


def test_no_hint_or_warning_tells_of_others(api):
    api.bus.add_recipient("old")
    api.bus.retire("old", successor="secret-bob")
    for to in ("secret-bop", "old"):
        event = {"recipient": to, "source": "app:1", "event_id": "1"}
        for path, body in (("/v1/mail", {"to": to}), ("/v1/events", event)):
            refused = api.call("free", path, body)
            assert (refused.status, b"secret-bob" in refused.raw) == (422, False)

    api.bus.add_recipient("ada", alert_after="1ms")
    emit(api, "ada")
    until(lambda: api.bus.emit("ada", source="s", event_id="stranded").warnings)
    assert api.call("free", "/v1/mail", {"to": "ada"}).json["warnings"] == []
    event = {"recipient": "ada", "source": "app:1", "event_id": "1"}
    assert api.call("free", "/v1/events", event).receipts[0]["warnings"] == []


def test_each_kind_of_token_has_only_its_own_addresses(api):
    for token, status in (("released", 403), ("unknown", 401)):
        gets = [api.get(token, each) for each in ("/v1/inbox", "/v1/openapi.json", "/mcp")]
        posts = [api.call(token, each) for each in ("/v1/inbox/next", "/v1/mail", "/mcp")]
        assert {each.status for each in (*gets, *posts, *about(api, "0" * 13, token))} == {status}
    event = {"recipient": "ada", "source": "other", "event_id": "1"}
    tokens = ("released", "con", "free")
    assert [api.call(each, "/v1/events", event).status for each in tokens] == [202, 403, 403]


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("GET /v1/inbox?wait=6m", b"", 400, "wait: is at most 5m"),
        ("GET /v1/inbox?wiat=1s", b"", 400, "did you mean wait?"),
        ("GET /v1/inbox?limit=1001", b"", 400, "limit: "),
        ("POST /v1/inbox", b"", 405, "only GET"),
        ("POST /v1/inbox/next?wait=1s", b"", 400, "Use the JSON body"),
        ("POST /v1/inbox/next", b"[]", 400, "one JSON object"),
        ("POST /v1/inbox/next", b"{", 400, "Not valid JSON"),
        ("POST /v1/inbox/next", {"lease": "0s"}, 400, "lease: must be longer"),
        ("POST /v1/mail", {}, 400, "to: is required"),
        ("POST /v1/mail", {"to": "ada", "body_base64": "?"}, 400, "body_base64: "),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(api, request_line, body, status, words):
    method, path = request_line.split()
    refused = api.call("con", path, body, method)
    assert (refused.status, words in refused.json["message"]) == (status, True), refused.raw


def test_the_manuals_consumer_works(api):
    require(shutil.which("curl") and shutil.which("jq"), "curl with jq")
    [script] = [each for each in examples("docs/http-api.md", "sh") if each.startswith("#!")]
    env = {"CONTRACTOR_TOKEN": "con", "DINGBUS_HTTP": api.url}
    consumer = api.user.start("-c", script, program="sh", env=env)
    try:
        for text in ('a "quoted" \\n $word', "two\nlines"):
            result = api.bus.result(emit(api, "con", text), timeout=60)
            assert (result.status, result.text) == ("done", text.upper())
    finally:
        kill_tree(consumer.pid)
