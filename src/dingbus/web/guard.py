"""Who may look, and what a browser may do with what it gets."""

import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dingbus.ingress.providers.signatures import basic_password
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
    """On loopback, answers only to loopback's own names. With a password, asks for it.

    A site that points its name at 127.0.0.1 still sends that name as the Host, so it can neither
    read nor guess at the password.
    """

    def __init__(self, app: ASGIApp, password: str, *, on_loopback: bool) -> None:
        self._app, self._on_loopback = app, on_loopback
        self._password = os.fsencode(password)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Headers(scope=scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, headers: Headers) -> Response | None:
        if self._on_loopback and not _is_loopback(headers.get("host", "")):
            return PlainTextResponse(
                "Open this page as localhost or 127.0.0.1, or have your proxy send that as the "
                f"Host. Another name needs --bind and {WEB_PASSWORD_VARIABLE}.\n",
                400,
            )
        given = basic_password(headers.get("authorization", ""))
        if self._password and not hmac.compare_digest(given, self._password):
            return PlainTextResponse(
                f"Log in with any user name, and the password in {WEB_PASSWORD_VARIABLE}.\n",
                401,
                {"WWW-Authenticate": 'Basic realm="dingbus", charset="UTF-8"'},
            )
        return None


def _is_loopback(host: str) -> bool:
    """On any port, since an SSH tunnel may use another."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
