"""A running `dingbus serve`, and requests signed as each provider signs them."""

import base64
import hmac
import http.client
import json
import re
import socket
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from dingbus import Bus
from tests.harness import RedisServer, User, until

SECRET = "whsec_" + base64.b64encode(b"the current secret").decode()
OLD_SECRET = "whsec_" + base64.b64encode(b"the secret before it").decode()
SECRETS = {"HOOK_SECRET": SECRET, "OLD_HOOK_SECRET": OLD_SECRET}
BEARER = {"Authorization": f"Bearer {SECRET}"}


@dataclass
class Reply:
    status: int
    headers: Any
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def receipts(self):
        assert self.status == 202, (self.status, self.raw)
        return self.json["receipts"]

    @property
    def outcomes(self):
        return [each.get("outcome") or each["error"] for each in self.json["receipts"]]


class Ingress:
    def __init__(self, user, declarations, *arguments, env=None):
        if declarations is not None:
            (user.folder / "dingbus.toml").write_text(declarations)
        self.user = user
        self.process = user.start("serve", "--port", 0, *arguments, env={**SECRETS, **(env or {})})
        until(lambda: " ready " in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"url=http://\S+:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.process.log.read_text()

    def post(self, path, body=b"{}", headers=None, *, method="POST"):
        headers = {"Content-Type": "application/json", **(headers or {})}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            given = {name: value for name, value in headers.items() if value is not None}
            connection.request(method, path, as_bytes(body), given)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def call(self, token, path, body=b"", method="POST"):
        return self.post(path, body, {"Authorization": f"Bearer {token}"}, method=method)

    def get(self, token, path):
        return self.call(token, path, method="GET")

    def event(self, path, key, body=b"{}"):
        return self.post(path, body, {"Idempotency-Key": str(key)})

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)


@contextmanager
def shared_ingress(folder, declarations, recipients, env=None):
    """One server for a module's tests, as `ingress`, with its bus as `ingress.bus`."""
    with (
        RedisServer() as server,
        Bus(server.url) as bus,
        User(folder, DINGBUS_URL=server.url, DINGBUS_HOST="here", DINGBUS_LOG_FORMAT="") as user,
    ):
        for name in recipients:
            bus.add_recipient(name, host="here")
        ingress = Ingress(user, declarations, env=env)
        ingress.bus = bus
        yield ingress
        assert "Exception" not in ingress.log


def stored(ingress, reply):
    """The messages behind a reply, once they are on the bus: a slow Redis has them spooled."""

    def message_for(receipt):
        identity = {key: receipt[key] for key in ("source", "event_id")}
        [found] = until(lambda: ingress.bus.ls(receipt["recipient"], **identity))
        return ingress.bus.read(found.id)

    return [message_for(receipt) for receipt in reply.receipts]


def event_ids(bus, name):
    return [message.event_id for message in bus.ls(name)]


def as_bytes(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def mac(secret, prefix, body):
    key = secret.encode() if isinstance(secret, str) else secret
    return hmac.digest(key, prefix.encode() + as_bytes(body), "sha256")


def github(body, secret=SECRET, at=None):
    return {"X-Hub-Signature-256": "sha256=" + mac(secret, "", body).hex()}


def gitlab(body, secret=SECRET, at=None):
    return {"X-Gitlab-Token": secret}


def stripe(body, secret=SECRET, at=None):
    at = int(at or time.time())
    return {"Stripe-Signature": f"t={at},v1={'0' * 64},v1={mac(secret, f'{at}.', body).hex()}"}


def slack(body, secret=SECRET, at=None):
    at = int(at or time.time())
    signature = "v0=" + mac(secret, f"v0:{at}:", body).hex()
    return {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}


def grafana(body, secret=SECRET, at=None):
    at = int(at or time.time())
    signature = mac(secret, f"{at}:", body).hex()
    return {"X-Grafana-Alerting-Timestamp": str(at), "X-Grafana-Alerting-Signature": signature}


def standard(body, secret=SECRET, at=None, *, message_id="msg_1", prefix="webhook"):
    at, key = int(at or time.time()), base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(mac(key, f"{message_id}.{at}.", body)).decode()
    return {
        f"{prefix}-id": message_id,
        f"{prefix}-timestamp": str(at),
        f"{prefix}-signature": f"v1a,AAAA v1,{signature}",
    }


def bearer(body, secret=SECRET, at=None):
    return {"Authorization": f"Bearer {secret}"}


SIGNERS = {
    "generic": bearer,
    "github": github,
    "gitlab": gitlab,
    "stripe": stripe,
    "slack": slack,
    "alertmanager": bearer,
    "grafana": grafana,
    "standard": standard,
    "cloudevents": bearer,
}
