"""The connection to one bus."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

import redis
from redis import exceptions

from dingbus import settings
from dingbus.errors import DingbusError, InvalidInput
from dingbus.store.backend import failures, post_mortem, scripts
from dingbus.store.backend.connections import Connections
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.migrations import migrations

T = TypeVar("T")

_SECONDS_TO_CONNECT = 3
_SECONDS_TO_ANSWER = 10


def connect(url: str, *, timeout: float = _SECONDS_TO_ANSWER) -> redis.Redis:
    try:
        # These protocol settings save three round trips on connecting.
        client = redis.Redis.from_url(
            url,
            protocol=2,
            driver_info=None,
            max_connections=10_000,
            socket_timeout=timeout,
            socket_connect_timeout=_SECONDS_TO_CONNECT,
        )
        # An unknown option in the URL shows only when a connection is built. This opens none.
        client.connection_pool.connection_class(**client.get_connection_kwargs())
        _require_plain_database(url, client.get_connection_kwargs().get("db", 0))
        return client
    except (ValueError, TypeError):
        raise InvalidInput(
            "invalid_url",
            "The Redis URL is not valid. Write DINGBUS_URL like redis://user:password@host:6379, "
            "rediss://… or unix:///path, and percent-encode the password.",
        ) from None


def _require_plain_database(url: str, used: int) -> None:
    """redis-py passes over what it cannot read as a database's number, and says nothing."""
    parts = urlsplit(url)
    path = "" if parts.scheme == "unix" else unquote(parts.path).strip("/")
    query = parse_qs(parts.query, keep_blank_values=True)
    numbers = [*filter(None, [path]), *query.get("db", ())]
    is_plain = all(re.fullmatch(r"\s*[0-9]+\s*", each) and int(each) == used for each in numbers)
    if is_plain and not re.search(r"\bdb=", parts.fragment):
        return
    # The rest of a password with a bare / or # ends up here, so the URL is not quoted.
    ending = f"?db={used}" if parts.scheme == "unix" else f"/{used}"
    raise InvalidInput(
        "invalid_url",
        "The Redis URL does not end in one plain database number. Whatever was stored with it "
        f"is in database {used}: to go on using that, end DINGBUS_URL in {ending}. "
        "A / or a # in the password must be percent-encoded.",
    )


def _evaluate(script: scripts.Script, arguments: Sequence[Any], client: redis.Redis) -> Any:
    try:
        return client.evalsha(script.sha, 0, *arguments)
    except exceptions.NoScriptError:
        return client.eval(script.text, 0, *arguments)


class Store:
    """Runs scripts and commands on one Redis. Safe to share between threads."""

    def __init__(
        self, client: redis.Redis, *, url: str | None = None, private: PrivateServer | None = None
    ) -> None:
        if client.get_connection_kwargs().get("decode_responses"):
            raise InvalidInput(
                "invalid_input", "Bodies are bytes: use a client without decode_responses."
            )
        self.client = client
        self.url = url
        self.private = private
        # A client that a user passed in is used as it is.
        self._connections = Connections(client.connection_pool) if url else None
        self.is_fake = type(client).__module__.startswith("fakeredis")

    @classmethod
    def open(cls, url: str | None = None, *, timeout: float = _SECONDS_TO_ANSWER) -> Self:
        """The bus at `url`, else the configured one, else the private one. Connects on use."""
        if url := url or settings.url():
            return cls(connect(url, timeout=timeout), url=url)
        private = PrivateServer(settings.home())
        return cls(connect(private.url, timeout=timeout), url=private.url, private=private)

    @property
    def address(self) -> str:
        """Where the server is, without credentials."""
        options = self.client.get_connection_kwargs()
        return str(options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}")

    def script(self, name: str) -> scripts.Script:
        return scripts.load(name, flags=not self.is_fake)

    def run(self, name: str, *arguments: str | bytes | float) -> Any:
        """Run `NAME.lua`. It may be sent again, so every script is safe to repeat."""
        return self.begin(name, arguments)()

    def begin(
        self, name: str, arguments: Sequence[Any], *, behind: Sequence[Any] = ()
    ) -> Callable[[], Any]:
        """Send a script, and return a function that waits for its reply.

        `behind` is a blocking command for Redis to finish first. It is only a hint: a script
        that has to be sent again goes without it.
        """
        receive = self._send(name, arguments, behind)

        def migrate_if_needed() -> Any:
            try:
                return receive()
            except failures.OlderFormat:
                migrations.migrate(self)
                return self._send(name, arguments, ())()

        return migrate_if_needed

    def _send(
        self, name: str, arguments: Sequence[Any], behind: Sequence[Any]
    ) -> Callable[[], Any]:
        script = self.script(name)

        def patiently() -> Any:
            return self.call(partial(_evaluate, script, arguments))

        def after(error: exceptions.RedisError) -> Any:
            if failures.is_demoted(error):
                self._hang_up()
            elif not isinstance(error, exceptions.ConnectionError | exceptions.NoScriptError):
                raise self._give_up(error) from None
            return patiently()

        if self._connections is None:
            return patiently
        command = ("EVALSHA", script.sha, b"0", *arguments)
        try:
            receive = self._connections.send([behind, command] if behind else [command])
        except exceptions.RedisError as error:
            return partial(after, error)

        def finish() -> Any:
            try:
                return receive()
            except exceptions.RedisError as error:
                return after(error)

        return finish

    def close(self) -> None:
        if self._connections:
            self._connections.close()
        self.client.close()

    def call(self, action: Callable[[redis.Redis], T]) -> T:
        """Run repeatable commands, once more if the connection was lost or led to a replica."""
        try:
            try:
                return action(self.client)
            except exceptions.ConnectionError:
                if self.private:
                    self.private.start()
            except exceptions.ResponseError as error:
                if not failures.is_demoted(error):
                    raise
                self._hang_up()
            return action(self.client)
        except exceptions.RedisError as error:
            raise self._give_up(error) from None

    def members(self, key: str) -> set[str]:
        found: set[Any] = self.call(lambda client: client.smembers(key))
        return {member.decode() for member in found}

    def now(self) -> int:
        """Redis's clock in milliseconds: the only clock that decides anything."""
        seconds, microseconds = self.call(lambda client: client.time())
        return int(seconds) * 1000 + int(microseconds) // 1000

    def _give_up(self, error: exceptions.RedisError) -> DingbusError:
        # After a break in the network, each idle connection would cost a time-out of its own.
        if isinstance(error, exceptions.TimeoutError) or failures.is_demoted(error):
            self._hang_up()
        is_gone = isinstance(error, exceptions.ConnectionError)
        full = post_mortem.full_disk(self.private.folder) if self.private and is_gone else None
        return full or failures.explain(error, self.address)

    def _hang_up(self) -> None:
        self.client.connection_pool.disconnect(inuse_connections=False)
        if self._connections:
            self._connections.close()
