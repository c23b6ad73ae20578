"""The ingress role: the HTTP server, with the spool's drain and the drop folder beside it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from dingbus import logs, settings
from dingbus.errors import DingbusError, InvalidInput
from dingbus.ingress import checks
from dingbus.ingress.app import App
from dingbus.ingress.connection import Connection
from dingbus.ingress.drop.watcher import DropFolder
from dingbus.ingress.episodes import Episodes
from dingbus.ingress.excess import RateLimits
from dingbus.ingress.inbox.api import Mcp
from dingbus.ingress.intake import Intake
from dingbus.ingress.providers import PROVIDERS
from dingbus.ingress.reload import FollowedFile
from dingbus.ingress.subscribers.roster import Roster
from dingbus.ingress.tokens import Keyring, names_in
from dingbus.ingress.webhook import Webhook
from dingbus.model.route import Route, Token
from dingbus.runtime import env_file, heartbeat, http_server, signals
from dingbus.runtime.periodic import PeriodicTask, repeating
from dingbus.spool import disk
from dingbus.spool.backlog import backlog
from dingbus.store.backend.async_store import AsyncStore
from dingbus.store.backend.store import Store

_SECONDS_FOR_A_CHECK = 0.5  # A silent Redis must not hold up a change of the file.
_SECONDS_FOR_AN_INBOX = 5

# One pass may drain a whole spool.
_task = partial(PeriodicTask, seconds_between=0.25, patience=600)


class Declarations(Protocol):
    """What the server needs of its file."""

    @property
    def routes(self) -> Mapping[str, Route]: ...
    @property
    def tokens(self) -> Mapping[str, Token]: ...
    @property
    def recipients(self) -> Collection[str]: ...
    @property
    def sources(self) -> Collection[str]: ...


def serve(
    store: Store,
    path: Path,
    load: Callable[[Path], Declarations],
    *,
    bind: str,
    port: int,
    variables: Path | None,
    mcp: Mcp,
    on_ready: Callable[[str, list[str]], None],
) -> None:
    """Run until SIGTERM or Ctrl-C. Raises InvalidInput if it must not start."""
    home, host = settings.home(), settings.host()
    disk.limit()  # A bad setting should not first show in an outage.
    ingress = _Ingress(store, home, path, mcp)

    def read_again() -> None:
        try:
            env_file.load(variables)
            ingress.reload(path, load(path))
        except InvalidInput:
            ingress.drop_tokens_not_in(path)
            raise

    file = FollowedFile(path, read_again, variables)
    declared = load(path)
    if not (declared.routes or declared.tokens):
        raise _nothing_to_serve(path)
    put_to_use, secrets = ingress.prepare(declared, store)
    # With nothing to serve, whoever starts it should hear at once. `up` has schedules to keep.
    if not (secrets.working or signals.is_supervised()):
        raise secrets.faults[0]

    def check_exposure() -> None:
        ingress.exposed_at = bind
        checks.check_none_exposed(declared.routes, bind)

    with http_server.listen(bind, port, check_exposure=check_exposure) as listener:
        url = http_server.url_of(listener)
        put_to_use()

        def details() -> dict[str, Any]:
            own = {"url": url, "file": str(path.absolute()), "mistake": file.mistake}
            return own | ingress.report | backlog(home)

        with (
            closing(ingress.drop_folder),
            repeating(
                _task("following the file", file.look),
                _task(
                    "reading the file again",
                    signals.once_per_hangup(file.forget),
                    seconds_between=1,
                ),
                _task("rate limits", ingress.rate_limits.release),
                _task("spool", ingress.intake.drain, seconds_between=1),
                _task("drop folder", ingress.drop_folder.scan),
                _task("routes", partial(ingress.roster.announce, store), seconds_between=1),
                _task("subscriptions", ingress.roster.listen, seconds_between=0.05),
                seconds_to_end=http_server.SECONDS_TO_STOP,
            ),
            heartbeat.announce(store, "ingress", host, details),
        ):
            on_ready(url, list(declared.routes))
            app = ingress.app
            http_server.serve(app, listener, app.end_polls, http=Connection, proxy_headers=False)


class _Ingress:
    """The parts that stay when the routes and tokens change."""

    def __init__(self, store: Store, home: Path, path: Path, mcp: Mcp) -> None:
        self.intake = Intake(store)
        self.app = App(self.intake, AsyncStore.beside(store, timeout=_SECONDS_FOR_AN_INBOX), mcp)
        self.rate_limits = RateLimits(home, store, self.intake)
        self.roster = Roster(home, store, self.intake, settings.name_of_file(path))
        self.drop_folder = DropFolder(home, store, self.roster)
        self.exposed_at: str | None = None  # The address, if it is beyond loopback.
        self.report: dict[str, list[str]] = {}  # For its heartbeat.
        self._secrets = checks.Secrets()
        self._episodes = Episodes(home, self.intake)
        self._impatient = Store(str(store.url), timeout=_SECONDS_FOR_A_CHECK)

    def reload(self, path: Path, declared: Declarations) -> None:
        # The last route may be taken away, but a file with nothing in it is an accident.
        if not (declared.routes or declared.tokens or declared.recipients or declared.sources):
            raise _nothing_to_serve(path)
        if self.exposed_at:
            checks.check_none_exposed(declared.routes, self.exposed_at)
        put_to_use, secrets = self.prepare(declared, self._impatient)
        lacking = secrets.locked_out.keys() - self._secrets.locked_out.keys()
        if lacking and self._secrets.working - secrets.working:
            raise secrets.locked_out[min(lacking)]  # What works is not given up for what cannot.
        put_to_use()
        logs.info("following the file", routes=",".join(declared.routes))

    def drop_tokens_not_in(self, path: Path) -> None:
        """A mistake elsewhere in the file must not keep a token alive that was taken out."""
        if (names := names_in(path)) is not None:
            self.app.use(self.app.keyring.only(names.__contains__))

    def prepare(
        self, declared: Declarations, store: Store
    ) -> tuple[Callable[[], None], checks.Secrets]:
        """Check everything, and return a function that puts it to use."""
        routes, tokens, webhooks, found = declared.routes, declared.tokens, [], checks.Secrets()
        for name, route in routes.items():
            check = PROVIDERS[route.kind].check_secret
            secrets = found.of(f"routes.{name}", route.secret_env, check)
            webhooks.append(
                Webhook(name, route, secrets, self.rate_limits, self._episodes, self.roster)
            )
        keyring = {
            name: (token, found.of(f"tokens.{name}", token.secret_env))
            for name, token in tokens.items()
        }
        wanted = {f"routes.{name}": route.recipients for name, route in routes.items()}
        wanted |= {f"tokens.{name}": token.names for name, token in tokens.items()}
        warnings = checks.check_recipients(store, wanted, declared.recipients)

        def put_to_use() -> None:
            faults = [each.message for each in found.faults]
            for warning in (*warnings, *faults):
                logs.warning(warning)
            self.report = {"routes": list(routes), "secrets": faults}
            self._secrets = found
            self.roster.follow(routes)
            with suppress(DingbusError):  # Its task tries again.
                self.roster.announce(self._impatient)
            self.rate_limits.follow(routes)
            self.drop_folder.follow(routes)
            self.app.follow(webhooks, Keyring(keyring))

        return put_to_use, found


def _nothing_to_serve(path: Path) -> InvalidInput:
    return InvalidInput(
        "nothing_to_serve", f"{path} declares no [routes.NAME] and no [tokens.NAME]. Add one."
    )
