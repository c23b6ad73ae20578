"""Serving HTTP, for `serve` and `web`."""

import ipaddress
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from dingbus.errors import InvalidInput
from dingbus.runtime import signals

SECONDS_TO_STOP = 3


def listen(bind: str, port: int, *, check_exposure: Callable[[], None]) -> socket.socket:
    """`check_exposure` may refuse an address beyond loopback, before anything is bound."""
    try:
        family, *_, address = socket.getaddrinfo(bind.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback:
            check_exposure()
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InvalidInput(
            "cannot_listen",
            f"Cannot listen on {bind}, port {port}: {cause}. Choose another --bind or --port.",
        ) from None


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def serve(
    app: ASGIApp,
    listener: socket.socket,
    before_stopping: Callable[[], None] = lambda: None,
    **options: Any,
) -> None:
    """Run until told to stop. Call `signals.watch_for_stop` first.

    uvicorn raises a signal again once it has stopped, which must not end in a failure.
    """
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=SECONDS_TO_STOP,
        **options,
    )
    server = _Server(config)
    server.before_stopping = before_stopping
    server.run([listener])


class _Server(uvicorn.Server):
    before_stopping: Callable[[], None]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.before_stopping()
        await super().shutdown(sockets)

    async def on_tick(self, counter: int) -> bool:
        """Also heeds a signal that came before uvicorn took the handlers over."""
        return await super().on_tick(counter) or signals.is_stopping()
