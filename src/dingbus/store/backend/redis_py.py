"""Connections through redis-py: for TLS and other options, for a user's own client, and for RQ."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import parse_qs, unquote, urlsplit

import redis
import redis.asyncio
from redis import exceptions

from dingbus import logs
from dingbus.errors import InvalidInput
from dingbus.store.backend.failures import SECONDS_TO_CONNECT, Failure, Lost, TimedOut
from dingbus.store.backend.steps import Word

Client = TypeVar("Client", redis.Redis, redis.asyncio.Redis)

# redis-py takes these words off Redis's answer.
_WORDS = {
    exceptions.AuthenticationError: "WRONGPASS",
    exceptions.BusyLoadingError: "LOADING",
    exceptions.NoScriptError: "NOSCRIPT",
    exceptions.ReadOnlyError: "READONLY",
    exceptions.MasterDownError: "MASTERDOWN",
    exceptions.OutOfMemoryError: "OOM",
    exceptions.NoPermissionError: "NOPERM",
    exceptions.AskError: "ASK",
}


class ClientPool:
    """It reads replies undecoded, so a client's `decode_responses` and `protocol` do not matter."""

    def __init__(self, client: redis.Redis) -> None:
        if isinstance(client, redis.asyncio.Redis):
            raise InvalidInput("invalid_input", "A client of redis.asyncio is for AsyncBus.")
        warn_if_from_sentinel(client)
        self._pool = client.connection_pool
        self.timeout: float | None = self._pool.connection_kwargs.get("socket_timeout")
        self.address, self.is_fake = address_of(client), is_fake(client)

    def exchange(
        self, commands: Sequence[Sequence[Word]], meanwhile: Callable[[], object] | None = None
    ) -> list[Any]:
        with translated():
            connection: Any = self._pool.get_connection()
        try:
            with translated():
                # The client's own encoding need not be UTF-8.
                encoded = [[w.encode() if isinstance(w, str) else w for w in c] for c in commands]
                connection.send_packed_command(connection.pack_commands(encoded))
            if meanwhile:
                meanwhile()
            with translated():
                return [flat(connection.read_response(disable_decoding=True)) for _ in commands]
        except BaseException:
            connection.disconnect()
            raise
        finally:
            self._pool.release(connection)

    def hang_up(self) -> None:
        self._pool.disconnect(inuse_connections=False)


def warn_if_from_sentinel(client: redis.Redis | redis.asyncio.Redis) -> None:
    if hasattr(client.connection_pool, "sentinel_manager"):
        logs.warning(
            "this client follows Sentinel, but a failover can lose events that have their receipts",
            fix="pass a redis+sentinel:// URL in its place",
        )


def address_of(client: redis.Redis | redis.asyncio.Redis) -> str:
    options = client.connection_pool.connection_kwargs
    return str(options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}")


def is_fake(client: object) -> bool:
    return type(client).__module__.startswith("fakeredis")


def flat(reply: Any) -> Any:
    return [each for pair in reply.items() for each in pair] if isinstance(reply, dict) else reply


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except exceptions.RedisError as error:
        raise failure_of(error) from None


def failure_of(error: exceptions.RedisError) -> Failure:
    for kind, word in _WORDS.items():
        if isinstance(error, kind):
            return Failure(f"{word} {str(error).removeprefix(word).strip()}")
    if isinstance(error, exceptions.ResponseError):
        return Failure(str(error))
    return (TimedOut if isinstance(error, exceptions.TimeoutError) else Lost)(str(error))


def connect(url: str, timeout: float | None, kind: type[Client]) -> Client:
    try:
        # These protocol settings save three round trips on connecting.
        client = kind.from_url(
            url,
            protocol=2,
            driver_info=None,
            max_connections=10_000,
            socket_timeout=timeout,
            socket_connect_timeout=min(timeout or SECONDS_TO_CONNECT, SECONDS_TO_CONNECT),
        )
        # An unknown option in the URL shows only when a connection is built. This opens none.
        options = client.connection_pool.connection_kwargs
        client.connection_pool.connection_class(**options)
        _require_plain_database(url, options.get("db", 0))
        return client
    except (ValueError, TypeError):
        raise InvalidInput(
            "invalid_url",
            "The Redis URL is not valid. Write it like redis://user:password@host:6379, "
            "rediss://…, redis+sentinel://… or unix:///path, and percent-encode the password.",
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
    if used < 0:
        raise ValueError("no such database")
    # The rest of a password with a bare / or # ends up here, so the URL is not quoted.
    has_cut_password = "@" in path + parts.query + parts.fragment
    ending = f"?db={used}" if parts.scheme == "unix" else f"/{used}"
    raise InvalidInput(
        "invalid_url",
        "The Redis URL does not end in one plain database number. Whatever was stored with it "
        f"is in database {used}: to go on using that, end the URL in {ending}."
        + (" Percent-encode any / or # in the password." if has_cut_password else ""),
        database=used,
    )
