"""Whatever form an authentic request has, it is read if it can be, and kept if it cannot."""

import gzip
import json
import zlib

import pytest

from dingbus.model import limits
from tests.harness import until
from tests.ingress import helpers
from tests.ingress.helpers import BEARER, stored

ROUTES = """
[routes.plain]
to = "ops"

[routes.filtered]
to = "ops"
filter = { status = ["failed", "late"] }

[routes.mixed]
rules = [{ to = "dev", body = "{{payload}}" }, { to = "ops", event = "job.failed" }]

[routes.upload]
to = "ops"
filter = { meta = { ok = false } }
subject = "{{payload.job}}: {{payload.log.filename}}, {{payload.log.size}} bytes"

[routes.nested]
to = "ops"
filter = { payload = { status = "late" } }

[routes.keyed]
to = "ops"
event_id = "{{payload.id}}"

[routes.cloud]
kind = "cloudevents"
to = "ops"
event = "job.done"
filter = { data = { ok = false } }

[routes.github]
kind = "github"
to = "ops"
secret_env = "HOOK_SECRET"
event = "issues.opened"

[tokens.all]
secret_env = "HOOK_SECRET"
"""
LATE = b'{"status": "late"}'
MULTIPART = "multipart/form-data; boundary=Cut"
FORM = "application/x-www-form-urlencoded"
UPLOAD = b'name="payload"; filename="blob"\r\nContent-Type: '
ENCODED = b'name="status"\r\nContent-Transfer-Encoding: '
ISSUE = {"X-GitHub-Event": "issues"}


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    with helpers.shared_ingress(folder, ROUTES, ["ops", "dev"]) as running:
        yield running


def multipart(*parts):
    opened = (b"--Cut\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts)
    return b"".join(opened) + b"--Cut--\r\n"


def arrived(ingress, reply):
    return [(each.recipient, each.body) for each in stored(ingress, reply)]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/plain; charset=UTF-8", LATE),
        ("application/octet-stream", LATE),
        (None, LATE),
        ("application/x-www-form-urlencoded", b"status=late"),
        ("application/x-www-form-urlencoded", b"\xef\xbb\xbfnote=two words&status=late\r\n"),
        (MULTIPART, multipart((b'name="status"', b"late"))),
    ],
)
def test_a_filter_reads_json_and_forms_under_any_label(ingress, content_type, body):
    headers = {"Content-Type": content_type}
    assert arrived(ingress, ingress.post("/filtered", body, headers)) == [("ops", body)]
    assert ingress.post("/filtered", body.replace(b"late", b"fine"), headers).receipts == []


@pytest.mark.parametrize(
    ("path", "content_type", "body", "recipients"),
    [
        ("nested", MULTIPART, multipart((UPLOAD + b"application/json", LATE)), ["ops"]),
        ("nested", MULTIPART, multipart((UPLOAD + b"application/json", b"{}")), []),
        ("nested", MULTIPART, multipart((UPLOAD + b"application/json", b"{")), ["postmaster"]),
        ("nested", MULTIPART, multipart((UPLOAD + b"text/plain", LATE)), ["postmaster"]),
        ("nested", MULTIPART, multipart((b'name="payload"', LATE)), ["ops"]),
        ("nested", FORM, b"payload=%7B%22status%22%3A%22late%22%7D", ["ops"]),
        ("nested", FORM, b"payload=%7B%22status%22%3A%22fine%22%7D", []),
        ("nested", FORM, b"payload=%7B%22status", ["postmaster"]),
        ("nested", None, b'{"payload": [%s]}' % LATE, ["postmaster"]),
        ("nested", None, b'{"payload": [{"status": "fine"}]}', []),
        ("nested", None, b'{"payload": "cus_1"}', []),
        ("filtered", FORM, b"status=late&status=other", ["postmaster"]),
        ("filtered", FORM, b"status=other&status=late", ["ops"]),
        ("filtered", FORM, b"status=fine&status=other", []),
        ("filtered", FORM, b"level=error status=late", ["postmaster"]),
        ("filtered", FORM, b'status="late"\njob=x', ["postmaster"]),
        ("filtered", FORM, b"level=info status=fine", []),
        ("filtered", FORM, b"c3RhdHVzPWxhdGU=\n", ["postmaster"]),
        ("filtered", MULTIPART, multipart((ENCODED + b"BASE64", b"bGF0ZQ==")), ["ops"]),
        ("filtered", MULTIPART, multipart((ENCODED + b"quoted-printable", b"l=61te")), ["ops"]),
        ("filtered", MULTIPART, multipart((b'name="status"; filename="a"', b"")), ["postmaster"]),
    ],
    ids=range(21),
)
def test_what_may_match_is_never_dropped(ingress, path, content_type, body, recipients):
    reply = ingress.post(f"/{path}", body, {"Content-Type": content_type})
    assert arrived(ingress, reply) == [(each, body) for each in recipients]


def test_a_multipart_form_may_hold_json_and_files(ingress):
    body = multipart(
        (b'name="job"', "bäckup".encode()),
        (b'name="meta"\r\nContent-Type: application/json', b'{"ok": false}'),
        (b'name="log"; filename="out.bin"', b"\xff\r\n--Cu\x00"),
    )
    [message] = stored(ingress, ingress.post("/upload", body, {"Content-Type": MULTIPART}))
    assert (message.subject, message.body) == ("bäckup: out.bin, 8 bytes", body)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/xml", b"<status>late</status>"),
        ("application/x-www-form-urlencoded", b'<job status="late"/>'),
        ("application/x-www-form-urlencoded", b"the job has status=late"),
        ("application/json", b"[%s]" % LATE),
        ("application/json", LATE[:-1]),
        ("application/json", b'{"status": "sp\xe4t"}'),
        ("multipart/form-data", multipart((b'name="status"', b"late"))),
        (MULTIPART, multipart((b'name="status"', b"late"))[:-9]),
        (MULTIPART, multipart(*[(b'name="status"', b"late")] * 1001)),
        (MULTIPART, b"no parts"),
    ],
    ids=range(10),
)
def test_what_a_filter_cannot_read_goes_to_postmaster(ingress, content_type, body):
    reply = ingress.post("/filtered", body, {"Content-Type": content_type})
    [message] = stored(ingress, reply)
    assert (message.recipient, message.body) == ("postmaster", body)
    assert message.subject.startswith("Route filtered could not tell whether this is for ops. ")
    assert "could not read" in reply.json["warnings"][0]


def test_rules_that_need_not_read_it_apply_all_the_same(ingress):
    assert arrived(ingress, ingress.post("/mixed", b"{oops")) == [
        ("dev", b"{oops"),
        ("postmaster", b"{oops"),
    ]
    assert arrived(ingress, ingress.post("/mixed", b'{"a": 1.50}')) == [("dev", b'{"a":1.50}')]


def test_a_signed_body_whose_action_cannot_be_read_goes_to_postmaster(ingress):
    reply = ingress.post("/github", b"{oops", {**ISSUE, **helpers.github(b"{oops")})
    assert arrived(ingress, reply) == [("postmaster", b"{oops")]


@pytest.mark.parametrize(
    ("kind", "data", "recipients"),
    [
        ("job.done", b'{"ok": false}', ["ops"]),
        ("job.done", b'{"ok": true}', []),
        ("job.done", b"<ok/>", ["postmaster"]),
        ("job.done", b'[{"ok": false}]', ["postmaster"]),
        ("job.done", rb'"{\"ok\": false}"', ["ops"]),
        ("job.begun", b"<ok/>", []),
        ("job.begun", b'[{"ok":false}]', []),
    ],
)
def test_a_binary_cloud_events_data_is_read_without_a_label(ingress, kind, data, recipients):
    headers = {"ce-id": data.hex(), "ce-source": "/a", "ce-type": kind, "Content-Type": None}
    assert arrived(ingress, ingress.post("/cloud", data, headers)) == [
        (r, data) for r in recipients
    ]


def test_a_value_that_names_an_event_keeps_its_text(ingress):
    numbers = ["1.1", "1.10", "1e3", "1000.0", "1767225600.123456789", "1767225600.123456788"]
    numbers += ["0", "-0"]
    values = [*numbers, "1e999", "2e999", str(2**70), "[0.10]", "[0.1]", r'"\ud83d"', r'"\ud83e"']
    for outcomes in (("created", "spooled"), ("deduplicated", "spooled")):
        replies = [ingress.post("/keyed", f'{{"id": {value}}}') for value in values]
        assert all(reply.outcomes[0] in outcomes for reply in replies)
        ids = [stored(ingress, reply)[0].event_id for reply in replies]
        assert ids == [value.strip('"') for value in values]


def test_half_an_emoji_is_stored_by_the_api_and_the_drop_folder(ingress):
    fields = {"recipient": "ops", "source": "ci", "event_id": "cut", "subject": "cut \ud83d"}
    [message] = stored(ingress, ingress.post("/v1/events", {**fields, "body": ["\ud83d"]}, BEARER))
    assert (message.subject, json.loads(message.body)) == (r"cut \ud83d", [r"\ud83d"])

    content = rb'{"title": "cut \ud83d"}'
    (ingress.user.home / "inbox/plain/cut.json").write_bytes(content)
    [message] = until(lambda: ingress.bus.ls("ops", event_id="cut.json"))
    assert (message.subject, ingress.bus.read(message.id).body) == (r"cut \ud83d", content)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(LATE)),
        ("X-GZIP", gzip.compress(LATE[:5]) + gzip.compress(LATE[5:])),
        ("deflate", zlib.compress(LATE)),
        ("deflate", zlib.compress(LATE, wbits=-15)),
        ("deflate, gzip", gzip.compress(zlib.compress(LATE))),
        ("identity", LATE),
        ("gzip", LATE),  # A proxy unpacked it, and left the header.
    ],
    ids=range(7),
)
def test_a_packed_body_is_unpacked(ingress, encoding, body):
    reply = ingress.post("/filtered", body, {"Content-Encoding": encoding})
    assert arrived(ingress, reply) == [("ops", LATE)]


def test_a_signature_may_cover_the_packed_or_the_unpacked_bytes(ingress):
    body = b'{"action": "opened"}'
    packed, headers = gzip.compress(body), {**ISSUE, "Content-Encoding": "gzip"}
    for signed in (packed, body):
        reply = ingress.post("/github", packed, {**headers, **helpers.github(signed)})
        assert arrived(ingress, reply) == [("ops", body)]
    assert ingress.post("/github", packed, {**headers, **helpers.github(b"other")}).status == 401


def test_a_damaged_packing_is_kept_by_a_route_and_named_by_the_api(ingress):
    cut, headers = gzip.compress(LATE)[:-5], {"Content-Encoding": "gzip", **BEARER}
    reply = ingress.post("/plain", cut, headers)
    assert arrived(ingress, reply) == [("ops", cut)]
    assert "not whole gzip" in reply.json["warnings"][0]
    assert ingress.post("/v1/events", cut, headers).json["error"] == "damaged_encoding"
    whole = gzip.compress(b'{"recipient": "ops", "source": "ci", "event_id": "packed"}')
    assert ingress.post("/v1/events", whole, headers).receipts[0]["event_id"] == "packed"


@pytest.mark.parametrize("path", ["/plain", "/v1/events"])
def test_the_limit_is_on_the_unpacked_bytes_and_an_unknown_packing_is_refused(ingress, path):
    for encoding, pack in [("gzip", gzip.compress), ("deflate", zlib.compress)]:
        packed = pack(bytes(limits.BODY_BYTES + 1), 1)
        assert ingress.post(path, packed, {"Content-Encoding": encoding, **BEARER}).status == 413
    reply = ingress.post(path, LATE, {"Content-Encoding": "br", **BEARER})
    assert (reply.status, reply.headers["Accept-Encoding"]) == (415, "gzip, deflate")


def test_unpacked_bodies_give_their_room_back(ingress):
    packed = gzip.compress(b'{"status": "fine"}'.ljust(limits.BODY_BYTES), 1)
    for _ in range(10):
        assert ingress.post("/filtered", packed, {"Content-Encoding": "gzip"}).receipts == []
