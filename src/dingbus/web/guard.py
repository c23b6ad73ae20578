"""Who may look, and what a browser may do with what it gets."""

import base64
import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dingbus.settings import WEB_PASSWORD_VARIABLE

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """With a password, asks for it. Without one, answers only to loopback's own names.

    A site that points its name at 127.0.0.1 still sends that name as the Host, and a browser
    never gives it another origin's password, so either check keeps it out.
    """

    def __init__(self, app: ASGIApp, password: str) -> None:
        self._app = app
        self._password = os.fsencode(password)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Headers(scope=scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, headers: Headers) -> Response | None:
        if self._password:
            if hmac.compare_digest(_password_in(headers.get("authorization", "")), self._password):
                return None
            return PlainTextResponse(
                f"Log in with any user name, and the password in {WEB_PASSWORD_VARIABLE}.\n",
                401,
                {"WWW-Authenticate": 'Basic realm="dingbus", charset="UTF-8"'},
            )
        if _is_loopback(headers.get("host", "")):
            return None
        return PlainTextResponse(
            "Open this page as localhost or 127.0.0.1. "
            f"To use another name, start `dingbus web` with {WEB_PASSWORD_VARIABLE} set.\n",
            400,
        )


def _password_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    try:
        return (
            base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
        )
    except ValueError:
        return b""


def _is_loopback(host: str) -> bool:
    """On any port, since an SSH tunnel may use another."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
