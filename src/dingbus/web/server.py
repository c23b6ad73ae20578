"""Listening for browsers."""

import ipaddress
import os
from collections.abc import Callable
from contextlib import nullcontext

from dingbus.errors import InvalidInput
from dingbus.runtime import heartbeat, http_server, signals
from dingbus.settings import WEB_PASSWORD_VARIABLE, host
from dingbus.store.backend.store import Store
from dingbus.web import app


def serve(
    store: Store, bind: str, port: int, *, has_actions: bool, on_ready: Callable[[str], None]
) -> None:
    password = os.environ.get(WEB_PASSWORD_VARIABLE, "").strip()

    def require_password() -> None:
        if not password:
            raise InvalidInput(
                "password_required",
                f"On {bind}, other machines could read all mail. "
                f"Set {WEB_PASSWORD_VARIABLE}, or leave --bind at 127.0.0.1.",
            )

    with http_server.listen(bind, port, check_exposure=require_password) as listener:
        on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        dashboard = app.create(
            store, password=password, on_loopback=on_loopback, has_actions=has_actions
        )
        signals.watch_for_stop()
        # By itself it writes nothing, and may have a user who cannot.
        beats = heartbeat.announce(store, "web", host()) if signals.is_supervised() else None
        with beats or nullcontext():
            on_ready(f"{http_server.url_of(listener)}/")
            http_server.serve(dashboard, listener)
