"""An HTTP POST of the DING's JSON, signed as Standard Webhooks describes."""

import base64
import hmac
import os
import time
from urllib.parse import unquote

import urllib3

from dingbus.errors import NotNow
from dingbus.store.alerts import raise_alert
from dingbus.text import decode
from dingbus.workers.ding import Ding, Failed

_connections = urllib3.PoolManager(num_pools=64, maxsize=64, retries=False)


def deliver(ding: Ding) -> None:
    url = urllib3.util.parse_url(str(ding.recipient.http))
    body = ding.encode()
    headers = {
        "content-type": "application/json",
        "user-agent": "dingbus",
        "webhook-id": ding.message.id,
        "webhook-timestamp": str(int(time.time())),
    }
    if url.auth:
        headers |= urllib3.make_headers(basic_auth=unquote(url.auth))
    if ding.recipient.secret_env:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = hmac.digest(_key(ding, ding.recipient.secret_env), signed, "sha256")
        headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
    try:
        response = _connections.request(
            "POST",
            url._replace(auth=None).url,
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(total=ding.recipient.timeout),
            preload_content=False,
        )
    except urllib3.exceptions.HTTPError as error:
        raise Failed(str(error)) from None
    answer = _start_of(response)
    if not 200 <= response.status < 300:
        raise Failed(f"HTTP {response.status} {answer}".strip())


def _start_of(response: urllib3.BaseHTTPResponse) -> str:
    """The status decides, so a long or slow answer is dropped with its connection."""
    try:
        return decode(response.read1(200))
    except urllib3.exceptions.HTTPError:
        return ""
    finally:
        if response.length_remaining != 0:
            response.close()
        response.release_conn()


def _key(ding: Ding, variable: str) -> bytes:
    secret = os.environ.get(variable, "")
    if not secret:
        raise _wait_for_secret(ding, f"{variable} is not set")
    if not secret.startswith("whsec_"):
        return os.fsencode(secret)
    try:
        return base64.b64decode(secret.removeprefix("whsec_") + "==")
    except ValueError:
        raise _wait_for_secret(ding, f"{variable} begins with whsec_ but is not base64") from None


def _wait_for_secret(ding: Ding, cause: str) -> NotNow:
    recipient = ding.recipient
    if ding.message.kind != "alert":
        raise_alert(
            ding.store,
            about=recipient.name,
            kind="secret",
            cause=f"{recipient.key}:{recipient.secret_env}:{ding.message.id}",
            subject=f"DINGs for {recipient.name} wait: {cause}",
            body=f"{cause} on the worker of {recipient.host}. Set it there and restart it.\n",
        )
    return NotNow(f"{cause} on {recipient.host}")
