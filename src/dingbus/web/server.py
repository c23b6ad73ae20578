"""Listening for browsers."""

import ipaddress
import os
import signal
import socket

import uvicorn

from dingbus import logs
from dingbus.errors import InvalidInput
from dingbus.settings import WEB_PASSWORD_VARIABLE
from dingbus.store.connection import Store
from dingbus.web import app


def serve(store: Store, bind: str, port: int) -> None:
    password = os.environ.get(WEB_PASSWORD_VARIABLE, "").strip()
    with _listen(bind, port, beyond_loopback=bool(password)) as listener:
        config = uvicorn.Config(
            app.create(store, password=password),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has stopped, which must not end in a failure.
        signal.signal(signal.SIGTERM, server.handle_exit)
        signal.signal(signal.SIGINT, server.handle_exit)
        address, port = listener.getsockname()[:2]
        logs.info("ready", url=f"http://{f'[{address}]' if ':' in address else address}:{port}/")
        server.run([listener])


def _listen(bind: str, port: int, *, beyond_loopback: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(bind, port, type=socket.SOCK_STREAM)[0]
        if not (beyond_loopback or ipaddress.ip_address(address[0]).is_loopback):
            raise InvalidInput(
                "password_required",
                f"On {bind}, other machines could read all mail. "
                f"Set {WEB_PASSWORD_VARIABLE}, or leave --bind at 127.0.0.1.",
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(
            "cannot_listen",
            f"Cannot listen on {bind}, port {port}: {error}. Choose another --bind or --port.",
        ) from None
