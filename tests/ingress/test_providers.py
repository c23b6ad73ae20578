"""Each provider's signature, identity, handshake and default subject, over HTTP."""

import base64
import json
import time
from functools import partial
from urllib.parse import urlencode

import pytest

from dingbus.ingress.providers import PROVIDERS
from dingbus.ingress.providers.request import Request
from dingbus.ingress.providers.signatures import Unauthorized
from tests.harness import SAMPLES, until
from tests.ingress import helpers
from tests.ingress.helpers import BEARER, OLD_SECRET, SECRET, SIGNERS, stored

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ROUTES = "".join(
    f'[routes.{kind}]\nkind = "{kind}"\nto = "ops"\n'
    'secret_env = ["HOOK_SECRET", "OLD_HOOK_SECRET"]\n'
    for kind in SIGNERS
)


def alert(fingerprint, status="firing", since="2026-07-31T04:00:00Z"):
    return {
        "status": status,
        "fingerprint": fingerprint,
        "startsAt": since,
        "labels": {"alertname": "DiskFull", "instance": "dev3"},
        "annotations": {"summary": "91% used"},
    }


def cloud_event(event_id, source="/jobs", **more):
    return {"specversion": "1.0", "type": "job.done", "source": source, "id": event_id, **more}


PULL = {
    "action": "opened",
    "pull_request": {"number": 7, "title": "Fix it"},
    "repository": {"full_name": "acme/api"},
}
MERGE = {
    "object_kind": "merge_request",
    "project": {"path_with_namespace": "acme/api"},
    "object_attributes": {"iid": 3, "action": "open", "title": "Fix it"},
}
MENTION = {"type": "app_mention", "user": "U1", "channel": "C1", "text": "hello"}
ALERT_ID = "{}/2026-07-31T04:00:00Z/firing"
ALERT_SUBJECT = "[firing] DiskFull on dev3: 91% used"
# The payload, the headers beside the signature, the event id and the subject.
EXAMPLES = {
    "generic": ({"title": "Backup done"}, {"Idempotency-Key": "k1"}, "k1", "Backup done"),
    "github": (
        PULL,
        {"X-GitHub-Event": "pull_request", "X-GitHub-Delivery": "d1"},
        "d1",
        "acme/api pull_request #7 opened: Fix it",
    ),
    "gitlab": (MERGE, {"Idempotency-Key": "g1"}, "g1", "acme/api merge_request !3 open: Fix it"),
    "stripe": (
        {"id": "evt_1", "type": "invoice.paid", "data": {"object": {"id": "in_1"}}},
        {},
        "evt_1",
        "invoice.paid: in_1",
    ),
    "slack": ({"event_id": "Ev1", "event": MENTION}, {}, "Ev1", "app_mention from U1 in C1: hello"),
    "alertmanager": ({"alerts": [alert("a")]}, {}, ALERT_ID.format("a"), ALERT_SUBJECT),
    "grafana": ({"alerts": [alert("g")], "orgId": 1}, {}, ALERT_ID.format("g"), ALERT_SUBJECT),
    "standard": ({"type": "user.created"}, {}, "msg_1", "user.created"),
    "cloudevents": (
        cloud_event("1", subject="nightly"),
        {"Content-Type": "application/cloudevents+json; charset=utf-8"},
        "/jobs 1",
        "job.done from /jobs: nightly",
    ),
}


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    with helpers.shared_ingress(tmp_path_factory.mktemp("providers"), ROUTES, ["ops"]) as running:
        yield running


def send(ingress, kind, body, headers=None, **signing):
    return ingress.post(f"/{kind}", body, {**SIGNERS[kind](body, **signing), **(headers or {})})


def test_every_provider_has_an_example():
    assert PROVIDERS.keys() == SIGNERS.keys() == EXAMPLES.keys()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_redelivery_keeps_the_first_message_even_if_its_bytes_differ(ingress, kind):
    payload, headers, event_id, subject = EXAMPLES[kind]
    [first] = stored(ingress, send(ingress, kind, payload, headers))
    again = json.dumps({**payload, "attempt": 2}, indent=1)
    [second] = stored(ingress, send(ingress, kind, again, headers, secret=OLD_SECRET))

    assert (first.source, first.event_id, first.subject) == (f"route:{kind}", event_id, subject)
    assert (second.id, second.body) == (first.id, first.body)
    assert json.loads(first.body) == payload.get("alerts", [payload])[0]


@pytest.mark.parametrize("kind", EXAMPLES)
def test_the_signature_is_checked_before_the_body_is_parsed(ingress, kind):
    before = len(ingress.bus.ls("ops"))
    headers = EXAMPLES[kind][1]
    assert ingress.post(f"/{kind}", b"{oops", headers).status == 401
    assert send(ingress, kind, b"{oops", headers, secret="whsec_b3RoZXI=").status == 401
    garbled = dict.fromkeys(SIGNERS[kind](b""), "\xe9=,")
    assert ingress.post(f"/{kind}", b"{oops", garbled).json["error"] == "bad_signature"
    assert len(ingress.bus.ls("ops")) == before


@pytest.mark.parametrize("kind", ["github", "stripe", "slack", "grafana", "standard"])
def test_a_signature_covers_the_raw_bytes(ingress, kind):
    assert ingress.post(f"/{kind}", b'{"a": 1}', SIGNERS[kind](b'{"a":1}')).status == 401


@pytest.mark.parametrize("kind", ["stripe", "slack", "grafana", "standard"])
@pytest.mark.parametrize("offset", [-400, 400])
def test_a_stale_signature_is_refused(ingress, kind, offset):
    reply = send(ingress, kind, EXAMPLES[kind][0], at=time.time() + offset)
    assert (reply.status, reply.json["error"]) == (401, "stale_signature")


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        *((kind, b"{oops \xff") for kind in EXAMPLES),
        ("github", {}),
        ("github", []),
        ("stripe", {"type": "invoice.paid"}),
        ("slack", "3"),
        ("alertmanager", {"alerts": "none"}),
        ("cloudevents", {"data": 1}),
    ],
)
def test_a_body_that_is_not_the_providers_is_stored_as_it_came(ingress, kind, body):
    signing = {"message_id": "odd"} if kind == "standard" else {}
    [message] = stored(ingress, send(ingress, kind, body, **signing))
    assert (message.recipient, message.body) == ("ops", helpers.as_bytes(body))


@pytest.mark.parametrize(
    ("kind", "header"),
    [("github", "X-GitHub-Delivery"), ("gitlab", "Idempotency-Key"), ("stripe", "X-Any")],
)
def test_a_body_that_cannot_be_read_is_still_one_event(ingress, kind, header):
    replies = [send(ingress, kind, f"<{name}/>", {header: name}) for name in ("xa", "xa", "xb")]
    first, again, other = (stored(ingress, reply)[0].id for reply in replies)
    assert first == again != other


def test_an_odd_event_in_a_batch_costs_neither_itself_nor_the_others(ingress):
    alerts = {"alerts": [alert("fine"), {"status": "firing"}]}
    assert len(stored(ingress, send(ingress, "alertmanager", alerts))) == 2
    batch = [cloud_event("fine"), {"id": "sourceless"}, 3]
    bodies = [each.body for each in stored(ingress, send(ingress, "cloudevents", batch))]
    assert list(map(json.loads, bodies)) == batch


def test_generic_requests_without_a_key_are_each_new(ingress):
    replies = [send(ingress, "generic", {"same": True}) for _ in range(2)]
    assert len({stored(ingress, reply)[0].id for reply in replies}) == 2


@pytest.mark.parametrize(
    ("content_type", "body", "subject"),
    [
        ("text/plain", b"disk full\non dev3", "disk full"),
        ("application/x-ndjson", b"{}\n{}\n", "Event on generic"),
        ("application/octet-stream", b"\xff\x00", "Event on generic"),
        (FORM["Content-Type"], b"title=From+a+form", "From a form"),
        (FORM["Content-Type"], b'{"title": "From curl -d"}', "From curl -d"),
        (None, b'\xef\xbb\xbf{"title": "With a BOM"}\r\n', "With a BOM"),
        (FORM["Content-Type"], b"[disk] 100% full", "[disk] 100% full"),
        (FORM["Content-Type"], b"title=Sloppy&&flag", "Sloppy"),
        ("text/plain", b'{"Type": "Notification", "Subject": "From SNS"}', "From SNS"),
        ("application/json", b'{"title": "Two\nlines", "load": NaN}', "Two lines"),
        ("application/json", rb'{"title": "cut \ud83d"}', r"cut \ud83d"),
        (None, b"plain words", "plain words"),
        (None, b"", "Event on generic"),
    ],
)
def test_a_generic_body_is_stored_as_it_came(ingress, content_type, body, subject):
    [message] = stored(ingress, send(ingress, "generic", body, {"Content-Type": content_type}))
    assert (message.body, message.subject) == (body, subject)


def test_an_overlong_id_still_names_one_event(ingress):
    keys = ["k" * 600 + "a", "k" * 600 + "a", "k" * 600 + "b"]
    replies = [send(ingress, "generic", {}, {"Idempotency-Key": key}) for key in keys]
    first, again, other = (stored(ingress, reply)[0].id for reply in replies)
    assert first == again != other


def test_a_github_form_is_stored_as_its_json(ingress):
    payload = json.dumps({**PULL, "note": "a+b & ü"}, ensure_ascii=False)
    headers = {**FORM, "X-GitHub-Event": "pull_request", "X-GitHub-Delivery": "form"}
    [message] = stored(ingress, send(ingress, "github", urlencode({"payload": payload}), headers))
    assert message.text == payload


def test_a_github_ping_makes_no_message(ingress):
    reply = send(ingress, "github", {}, {"X-GitHub-Event": "ping", "X-GitHub-Delivery": "ping"})
    assert (reply.status, reply.json) == (200, {"receipts": []})
    assert not ingress.bus.ls("ops", event_id="ping")


def test_gitlab_may_sign_instead_and_its_uuids_name_nothing(ingress):
    signed = ingress.post("/gitlab", MERGE, helpers.standard(MERGE, message_id="signed"))
    assert signed.receipts[0]["event_id"] == "signed"
    replies = [send(ingress, "gitlab", MERGE, {"X-Gitlab-Event-UUID": "u"}) for _ in range(2)]
    assert len({reply.receipts[0]["event_id"] for reply in replies}) == 2


def test_svix_headers_do_for_standard_webhooks(ingress):
    reply = ingress.post("/standard", {}, helpers.standard({}, message_id="sv", prefix="svix"))
    assert reply.receipts[0]["event_id"] == "sv"


def test_slack_checks_the_url_and_sends_commands_as_forms(ingress):
    check = {"type": "url_verification", "challenge": "abc"}
    assert ingress.post("/slack", check).status == 401
    reply = send(ingress, "slack", check)
    assert (reply.status, reply.json) == (200, {"challenge": "abc"})
    reply = ingress.post("/slack", "ssl_check=1&token=t", FORM)
    assert (reply.status, reply.raw) == (200, b"")

    command = "command=%2Fdeploy&text=api&user_name=ana&channel_name=ops&trigger_id=1.2"
    interaction = urlencode({"payload": '{"type": "block_actions", "trigger_id": "3.4"}'})
    for body, event_id, subject in [
        (command, "1.2", "/deploy from ana in ops: api"),
        (interaction, "3.4", "block_actions"),
    ]:
        assert ingress.post("/slack", body, FORM).status == 401
        reply = send(ingress, "slack", body, FORM)
        assert (reply.status, reply.raw) == (200, b"")
        [message] = until(partial(ingress.bus.ls, "ops", event_id=event_id))
        assert message.subject == subject


def test_alerts_are_events_by_fingerprint_start_and_status(ingress):
    groups = [
        [alert("x")],
        [alert("x"), alert("y")],
        [alert("x", "resolved"), alert("y")],
        [alert("x", since="2026-08-01T00:00:00Z"), alert("y")],
    ]
    replies = [send(ingress, "alertmanager", {"status": "firing", "alerts": g}) for g in groups]
    assert len({message.id for reply in replies for message in stored(ingress, reply)}) == 4


def test_alerts_that_the_provider_left_out_are_reported(ingress):
    reply = send(ingress, "alertmanager", {"alerts": [], "truncatedAlerts": 3})
    assert "left out 3" in reply.json["warnings"][0]


def test_grafana_may_sign_without_a_time_or_use_basic_authentication(ingress):
    body = {"alerts": []}
    bare = {"X-Grafana-Alerting-Signature": helpers.mac(SECRET, "", body).hex()}
    basic = {"Authorization": "Basic " + base64.b64encode(f"any:{SECRET}".encode()).decode()}
    assert [ingress.post("/grafana", body, proof).status for proof in (bare, basic)] == [202, 202]


def test_a_cloud_event_is_one_event_in_all_three_modes(ingress):
    batch = [cloud_event("é", "/a"), cloud_event("é", "/b")]
    headers = {"Content-Type": "Application/CloudEvents-Batch+JSON"}
    first, other = stored(ingress, send(ingress, "cloudevents", batch, headers))
    attributes = {"ce-id": "%C3%A9", "ce-source": "/a", "ce-type": "t", "ce-specversion": "1.0"}
    query = urlencode({"access_token": SECRET})
    [binary] = stored(ingress, ingress.post(f"/cloudevents?{query}", {"n": 1}, attributes))
    headers = {"Content-Type": "application/cloudevents+json"}
    [structured] = stored(ingress, send(ingress, "cloudevents", batch[0], headers))

    assert first.id == binary.id == structured.id != other.id


def test_a_binary_cloud_events_body_is_its_data(ingress):
    headers = {"ce-id": "raw", "ce-source": "/a", "ce-type": "t", "ce-specversion": "1.0"}
    reply = send(ingress, "cloudevents", b"\x89PNG", {**headers, "Content-Type": "image/png"})
    assert stored(ingress, reply)[0].body == b"\x89PNG"


def test_cloud_events_handshake(ingress):
    asking = {"WebHook-Request-Origin": "events.example", **BEARER}
    reply = ingress.post("/cloudevents", b"", asking, method="OPTIONS")
    assert reply.status == 200
    assert reply.headers["WebHook-Allowed-Origin"] == "events.example"
    assert reply.headers["WebHook-Allowed-Rate"] == "*"
    assert ingress.post("/github", b"", asking, method="OPTIONS").status == 405


needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are not here")


@needs_samples
def test_every_sample_payload(ingress):
    paths = sorted(SAMPLES.glob("*/*.json"))
    assert paths
    for path in paths:
        kind, body = path.parent.name, path.read_bytes()
        document = json.loads(body)
        headers = {"X-GitHub-Event": path.name.split(".")[0], "X-GitHub-Delivery": path.name}
        headers["Idempotency-Key"] = path.name
        if kind == "cloudevents":
            mode = "-batch" * isinstance(document, list)
            headers["Content-Type"] = f"application/cloudevents{mode}+json"
        first, again = (send(ingress, kind, body, headers) for _ in range(2))
        if path.stem in ("ping", "url_verification"):
            assert (first.status, first.json.get("challenge")) == (200, document.get("challenge"))
            continue
        messages = stored(ingress, first)
        assert len(messages) == (len(document) if isinstance(document, list) else 1), path
        assert [each.id for each in stored(ingress, again)] == [each.id for each in messages]
        assert not any(each.subject.startswith("Event on") for each in messages), path


@needs_samples
def test_every_published_signature(monkeypatch):
    vectors = json.loads((SAMPLES / "signatures.json").read_text())["vectors"]
    assert vectors
    for vector in vectors:
        is_authentic = PROVIDERS[vector["provider"].removesuffix("-webhooks")].is_authentic
        headers = {name.lower(): value for name, value in vector["headers"].items()}
        body, secret = vector["body"].encode(), vector["secret"].encode()
        if vector["timestamp"]:
            with pytest.raises(Unauthorized):
                is_authentic(Request(body, headers), secret)
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda vector=vector: vector["timestamp"])
            assert is_authentic(Request(body, headers), secret)
            assert not is_authentic(Request(body + b" ", headers), secret)
