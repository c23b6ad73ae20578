"""The ingress role: the HTTP server, with the spool's drain and the drop folder beside it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial

import uvicorn

from dingbus import logs, settings
from dingbus.ingress import checks, listening, shelf
from dingbus.ingress.api import Api
from dingbus.ingress.app import App
from dingbus.ingress.backlog import backlog
from dingbus.ingress.drop import DropFolder
from dingbus.ingress.intake import Intake
from dingbus.ingress.routes import Route, Token
from dingbus.ingress.senders import SENDERS
from dingbus.ingress.spool import Spool
from dingbus.ingress.transport import Connection
from dingbus.ingress.webhook import Webhook
from dingbus.store import presence
from dingbus.store.connection import Store


def serve(
    store: Store,
    routes: Mapping[str, Route],
    tokens: Mapping[str, Token],
    *,
    declared_recipients: Iterable[str],
    bind: str,
    port: int,
    on_ready: Callable[[str], None],
    is_stopping: Callable[[], bool],
) -> None:
    """Run until SIGTERM or Ctrl-C. Raises InvalidInput if it must not start."""
    home, host = settings.home(), settings.host()
    shelf.limit()  # A bad setting should not first show in an outage.
    intake = Intake(store, Spool(home))
    app = _application(routes, tokens, intake)
    wanted = {f"routes.{name}": route.recipients for name, route in routes.items()}
    wanted |= {f"tokens.{name}": token.recipients for name, token in tokens.items()}
    checks.check_recipients(store, wanted, declared_recipients)

    check_exposure = partial(checks.check_none_exposed, routes, bind)
    with listening.listen(bind, port, check_exposure=check_exposure) as listener:
        url = listening.url_of(listener)
        with (
            closing(DropFolder(home, routes, store)) as drop_folder,
            _repeating("spool", intake.drain, pause=1),
            _repeating("drop folder", partial(drop_folder.scan, is_stopping), pause=0.25),
            presence.announce(store, "ingress", host, lambda: {"url": url, **backlog(home)}),
        ):
            on_ready(url)
            config = listening.configure(app, http=Connection, proxy_headers=False)
            _Server(config, is_stopping).run([listener])


def _application(routes: Mapping[str, Route], tokens: Mapping[str, Token], intake: Intake) -> App:
    webhooks = []
    for name, route in routes.items():
        check = SENDERS[route.kind].check_secret
        secrets = checks.secrets_of(f"routes.{name}", route.secret_env, check)
        webhooks.append(Webhook(name, route, secrets, intake))
    keyring = {
        name: (token, checks.secrets_of(f"tokens.{name}", token.secret_env))
        for name, token in tokens.items()
    }
    return App(webhooks, Api(keyring, intake) if tokens else None)


class _Server(uvicorn.Server):
    """Also heeds a signal that came before uvicorn took the handlers over."""

    def __init__(self, config: uvicorn.Config, is_stopping: Callable[[], bool]) -> None:
        super().__init__(config)
        self._is_stopping = is_stopping

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._is_stopping()


@contextmanager
def _repeating(activity: str, action: Callable[[], None], *, pause: float) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        trouble = logs.Trouble(activity)
        while not ended.is_set():
            try:
                action()
                trouble.over()
            except Exception as error:  # Whatever it was, the next round may go better.
                trouble.seen(error)
            ended.wait(pause)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(listening.SECONDS_TO_STOP)
