import base64
import hashlib
import hmac
import json
import os
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import fakeredis
import pytest
import urllib3
from standardwebhooks import Webhook

from dingbus import Bus
from dingbus.model.recipient import Recipient
from dingbus.store.backend.store import Store
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.transports import http, http_connections
from tests.harness import free_port, until


@pytest.fixture(autouse=True)
def _no_proxy_of_whoever_runs_the_tests(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def endpoint():
    """Answers with the statuses in `.answers`, then with 204, and keeps what it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            listening.requests.append((self.path, self.headers, body))
            self.send_response(listening.answers.pop(0) if listening.answers else 204)
            for name, value in listening.headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_CONNECT(self):
            self.do_POST()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.requests, listening.answers = [], []
        listening.headers = {"location": "/elsewhere"}
        listening.address = f"127.0.0.1:{listening.server_port}"
        listening.url = f"http://{listening.address}/ding"
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield listening
        listening.shutdown()


@pytest.fixture(scope="module")
def post():
    """Makes one DING in this process, for a recipient with the given options."""
    bus = Bus(client := fakeredis.FakeRedis(server=fakeredis.FakeServer()))
    message = bus.read(bus.emit("postmaster", "hello", source="ci", event_id="1").message_id)

    def post(url, **options):
        recipient = Recipient(name="ann", host="here", http=url, **options)
        http.deliver(Ding(Store(client), recipient, message, 1))

    return post


def signature(key, headers, body):
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    return "v1," + base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()


def basic(pair):
    return "Basic " + base64.b64encode(pair).decode()


def test_a_post_is_signed_and_tried_again_under_the_same_id(user, bus, endpoint):
    key = b"thirty-two bytes of key material"
    endpoint.answers = [307]
    bus.add_recipient("ann", http=endpoint.url, secret_env="SECRET")
    user.start_worker(env={"SECRET": "whsec_" + base64.b64encode(key).decode()})
    sent = bus.emit("ann", "hello", source="ci", event_id="1", wait=60)
    assert sent.delivery == "delivered"
    assert [path for path, _, _ in endpoint.requests] == ["/ding", "/ding"]
    for _, headers, body in endpoint.requests:
        assert headers["webhook-signature"] == signature(key, headers, body)
        assert (headers["webhook-id"], json.loads(body)["body"]) == (sent.message_id, "hello")


def test_without_its_secret_a_ding_waits_and_raises_an_alert(user, bus, endpoint):
    bus.add_recipient("ann", http=endpoint.url, secret_env="UNSET_SECRET", max_attempts=1)
    bus.add_recipient("closed", http=f"http://127.0.0.1:{free_port()}/", max_attempts=1)
    user.start_worker()
    sent = bus.emit("ann", source="ci", event_id="1")
    until(lambda: bus.trace(sent.message_id).history[-1].what == "deferred")
    [alert] = bus.ls("postmaster")
    assert "UNSET_SECRET is not set" in alert.subject
    assert endpoint.requests == []
    assert bus.emit("closed", source="ci", event_id="1", wait=60).delivery == "failed"


@pytest.mark.parametrize("secret", ["whsec_a2V5cw==", "whsec_a2V5cw", "a2V5cw==", "my-own-words"])
def test_the_reference_library_accepts_the_signature(post, endpoint, monkeypatch, secret):
    monkeypatch.setenv("SECRET", secret)
    post(endpoint.url, secret_env="SECRET")
    [(_, headers, body)] = endpoint.requests
    assert Webhook(secret).verify(body, dict(headers))["body"] == "hello"


@pytest.mark.parametrize("secret", ["a2V5cw==", "my-own-words", "abcde", "geheimnis-ü"])
def test_a_receiver_that_takes_the_secret_as_text_goes_on_working(
    post, endpoint, monkeypatch, secret
):
    monkeypatch.setenv("SECRET", secret)
    post(endpoint.url, secret_env="SECRET")
    [(_, headers, body)] = endpoint.requests
    assert headers["webhook-signature"].split()[0] == signature(secret.encode(), headers, body)


def test_a_standard_route_with_the_same_secret_takes_the_ding(user, bus):
    port = free_port()
    (user.folder / "dingbus.toml").write_text(
        f"""
        recipients.near = {{ http = "http://127.0.0.1:{port}/relay", secret_env = "SECRET" }}
        recipients.far = {{}}
        routes.relay = {{ kind = "standard", secret_env = "SECRET", to = "far" }}
        """
    )
    user("up", "--detach", "--concurrency", 1, "--port", port, env={"SECRET": "a2V5cw=="})
    sent = bus.emit("near", source="ci", event_id="1", wait=60)
    assert [each.event_id for each in bus.ls("far")] == [sent.message_id]


def test_gone_is_final_and_retry_after_holds_the_line(user, bus, endpoint):
    endpoint.answers, endpoint.headers = [410, 429], {"retry-after": "3"}
    bus.add_recipient("ann", http=endpoint.url)
    user.start_worker()
    assert bus.emit("ann", source="ci", event_id="1", wait=60).delivery == "failed"
    assert bus.emit("ann", source="ci", event_id="2", wait=60).delivery == "delivered"
    _, refused, taken = (int(headers["webhook-timestamp"]) for _, headers, _ in endpoint.requests)
    assert taken - refused >= 3


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [
        (lambda: "120", 120),
        (lambda: formatdate(time.time() + 3000, usegmt=True), pytest.approx(3000, abs=200)),
        (lambda: formatdate(0, usegmt=True), None),
        (lambda: "0", None),
        (lambda: "soon", None),
        (lambda: "Fri, 31 Dec 99999999999 23:59:59 GMT", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(post, endpoint, asked, seconds):
    endpoint.answers, endpoint.headers = [503], {"retry-after": asked()}
    with pytest.raises(Failed, match="HTTP 503") as failed:
        post(endpoint.url)
    assert (failed.value.retry_after, failed.value.is_final) == (seconds, False)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("Ann:p%40ss%3A", b"Ann:p@ss:"),
        ("ann:pä€", "ann:pä€".encode()),
        ("ann:p%C3%A4%E2%82%AC", "ann:pä€".encode()),
        ("ann:p%E4", b"ann:p\xe4"),
        ("ann@corp:100%+%41", b"ann@corp:100%+A"),
        ("corp\\ann:x", b"corp\\ann:x"),
        ("token", b"token:"),
    ],
)
def test_credentials_are_sent_as_they_were_written(post, endpoint, written, sent):
    post(f"http://{written}@{endpoint.address}/ding?to=a%2Fb")
    [(path, headers, _)] = endpoint.requests
    assert (path, headers["authorization"]) == ("/ding?to=a%2Fb", basic(sent))


@pytest.mark.parametrize(
    ("variable", "scheme"), [("http_proxy", "http://"), ("HTTP_PROXY", ""), ("ALL_PROXY", "")]
)
def test_a_ding_goes_through_the_proxy(post, endpoint, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}me:p%40ss@{endpoint.address}")
    post("http://ann:x@receiver.invalid/ding")
    [(path, headers, _)] = endpoint.requests
    assert path == "http://receiver.invalid/ding"
    assert headers["proxy-authorization"] == basic(b"me:p@ss")
    assert headers["authorization"] == basic(b"ann:x")


def test_https_is_tunnelled_and_the_proxys_refusal_is_named(post, endpoint, monkeypatch):
    endpoint.answers = [407]
    monkeypatch.setenv("HTTPS_PROXY", f"http://{endpoint.address}")
    with pytest.raises(Failed, match=r"the proxy failed: .*407"):
        post("https://ann:x@receiver.invalid/ding")
    [(path, headers, _)] = endpoint.requests
    assert (path, headers["authorization"]) == ("receiver.invalid:443", None)


def test_a_proxy_of_another_kind_is_named_without_its_password(post, endpoint, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:hush@{endpoint.address}")
    with pytest.raises(Failed, match="ALL_PROXY is not an http") as failed:
        post("http://receiver.invalid/")
    assert "hush" not in str(failed.value)


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("*", "http://a.invalid", True),
        ("b.invalid, .A.invalid", "http://u:p@x.a.invalid:81", True),
        ("*.a.invalid", "http://x.a.invalid", True),
        ("a.invalid", "http://xa.invalid", False),
        ("a.invalid:81", "http://a.invalid:82", False),
        ("a.invalid:80", "http://a.invalid/", True),
        ("a.invalid:443", "http://a.invalid/", False),
        ("b.invalid,*", "http://a.invalid", True),
        ("b.invalid a.invalid", "http://a.invalid", True),
        ("192.0.2.0/24", "http://192.0.2.7:81", True),
        ("192.0.2.0/24", "http://198.51.100.7", False),
        ("2001:db8::1", "http://[2001:db8::1]:81", True),
        ("", "http://localhost:81", True),
        ("", "http://127.0.0.1:81", True),
        ("", "https://a.invalid", True),
    ],
)
def test_which_urls_skip_the_proxy(monkeypatch, no_proxy, url, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert isinstance(http_connections.to(urlsplit(url)), urllib3.ProxyManager) is not is_direct


def test_an_exemption_may_name_the_default_port_of_https(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", "a.invalid:443")
    assert not isinstance(http_connections.to(urlsplit("https://a.invalid/")), urllib3.ProxyManager)
