"""An HTTP POST of the DING's JSON, sent and signed as Standard Webhooks describes."""

import os
import time
from http import HTTPStatus
from urllib.parse import urlsplit

import urllib3

from dingbus import logs
from dingbus.model import bodies
from dingbus.model.standard_webhooks import key_of, sign
from dingbus.model.text import decode
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.transports import http_connections
from dingbus.workers.transports.missing import wait_for


def deliver(ding: Ding) -> bytes | None:
    deadline = time.monotonic() + ding.recipient.timeout
    url = urlsplit(str(ding.recipient.http))
    message_id, timestamp = ding.message.id, str(int(time.time()))
    headers = {
        "content-type": "application/json",
        "content-length": str(sum(map(len, ding.pieces()))),
        "user-agent": "dingbus",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        **http_connections.login("authorization", url),
    }
    if variable := ding.recipient.secret_env:
        headers["webhook-signature"] = " ".join(
            sign(key, message_id, timestamp, ding.pieces()) for key in _keys(ding, variable)
        )
    try:
        response = http_connections.to(url).request(
            "POST",
            http_connections.without_login(url),
            body=ding.pieces(),
            headers=headers,
            timeout=urllib3.Timeout(total=ding.recipient.timeout),
            redirect=False,
            preload_content=False,
        )
    except urllib3.exceptions.ProxyError as error:
        raise Failed(f"the proxy failed: {error.original_error}") from None
    except urllib3.exceptions.HTTPError as error:
        raise Failed(str(error)) from None
    is_accepted = 200 <= response.status < 300
    try:
        if is_accepted and ding.output_limit:
            return _result_in(response, ding, deadline)
        answer = _start_of(response)
    finally:
        # The status decides, so the rest of a long or slow answer is dropped with its connection.
        if response.length_remaining != 0:
            response.close()
        response.release_conn()
    if not is_accepted:
        raise Failed(
            f"HTTP {response.status} {answer}".strip(),
            retry_after=_retry_after(response),
            is_final=response.status == HTTPStatus.GONE,
        )
    return None


def _start_of(response: urllib3.BaseHTTPResponse) -> str:
    try:
        return decode(response.read1(200))
    except urllib3.exceptions.HTTPError:
        return ""


def _result_in(response: urllib3.BaseHTTPResponse, ding: Ding, deadline: float) -> bytes:
    body = bytearray()
    try:
        while room := ding.output_limit - len(body):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            if socket := getattr(response.connection, "sock", None):
                socket.settimeout(left)
            if not (piece := response.read1(room)):
                break
            body += piece
    except (urllib3.exceptions.HTTPError, OSError) as error:
        logs.warning(
            "An answer broke off, so its result is cut.", message=ding.message.id, error=str(error)
        )
    return bodies.start_of(bytes(body))


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    """None leaves it to the back-off, or a date in the past would use up all attempts at once."""
    try:
        return urllib3.Retry().get_retry_after(response) or None
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return None


def _keys(ding: Ding, variable: str) -> list[bytes]:
    """The standard's key and, for a secret without `whsec_`, its bytes as they are.

    Receivers that were set up for dingbus 0.1.0 check the latter, so it comes first.
    """
    secret = os.fsencode(os.environ.get(variable, ""))
    if not secret:
        raise wait_for(ding, variable, f"{variable} is not set")
    keys = [] if secret.startswith(b"whsec_") else [secret]
    try:
        keys.append(key_of(secret))
    except ValueError as error:
        if not keys:
            raise wait_for(ding, variable, f"{variable} {error}") from None
    return keys
