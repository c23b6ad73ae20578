import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import free_port, until


@pytest.fixture
def endpoint():
    """Answers with the statuses in `.answers`, then with 204, and keeps what it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            listening.requests.append((self.path, self.headers, body))
            self.send_response(listening.answers.pop(0) if listening.answers else 204)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.requests, listening.answers = [], []
        listening.url = f"http://127.0.0.1:{listening.server_port}/ding"
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield listening
        listening.shutdown()


def test_a_post_is_signed_and_tried_again_under_the_same_id(user, bus, endpoint):
    key = b"thirty-two bytes of key material"
    endpoint.answers = [307]
    bus.add_recipient("ann", http=endpoint.url, secret_env="SECRET")
    user.start_worker(env={"SECRET": "whsec_" + base64.b64encode(key).decode()})
    sent = bus.emit("ann", "hello", source="ci", event_id="1", wait=60)
    assert sent.delivery == "delivered"
    assert [path for path, _, _ in endpoint.requests] == ["/ding", "/ding"]
    for _, headers, body in endpoint.requests:
        signed = f"{sent.message_id}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.new(key, signed, hashlib.sha256).digest()).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"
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
