"""One bus, and the driver that runs operations on it by blocking."""

import time
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dingbus import settings
from dingbus.errors import InvalidInput
from dingbus.store.backend import exchanges, listen
from dingbus.store.backend.exchanges import Exchange, Peer
from dingbus.store.backend.failures import Failure
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.sockets import Sockets
from dingbus.store.backend.steps import Listen, Local, Pause, Request, clock

if TYPE_CHECKING:
    from collections.abc import Generator

    import redis

    from dingbus.store.backend.redis_py import ClientPool

T = TypeVar("T")

SECONDS_TO_ANSWER = 10


class Store:
    """Safe to share between threads. It connects on first use."""

    def __init__(
        self,
        target: "str | redis.Redis",
        *,
        timeout: float = SECONDS_TO_ANSWER,
        private: PrivateServer | None = None,
    ) -> None:
        self.url = target if isinstance(target, str) else None
        self.private = private
        self._timeout = timeout
        if not isinstance(target, str):
            self.client = target
        self.replication = exchanges.replication_for(target, timeout)
        self._connections: dict[Peer | None, Sockets | ClientPool] = {}
        if self.replication:
            self.address, self.is_fake = self.replication.url.address, False
        else:
            only = self._connections_to(None)
            self.address, self.is_fake = only.address, only.is_fake  # Without credentials.
            self._timeout = only.timeout or timeout

    @classmethod
    def open(cls, url: str | None = None, *, timeout: float = SECONDS_TO_ANSWER) -> Self:
        """The bus at `url`, else the configured one, else the private one."""
        if url:
            return cls(url, timeout=timeout)
        if url := settings.url():
            return cls.named_in(settings.url_origin(), url, timeout=timeout)
        private = PrivateServer(settings.home())
        return cls(private.url, timeout=timeout, private=private)

    @classmethod
    def named_in(cls, origin: str, url: str, *, timeout: float = SECONDS_TO_ANSWER) -> Self:
        """A refusal of the URL says where to mend it."""
        try:
            return cls(url, timeout=timeout)
        except InvalidInput as error:
            raise InvalidInput(error.code, f"{origin}: {error.message}", **error.details) from None

    @cached_property
    def client(self) -> "redis.Redis":
        return self.new_client(self._timeout)

    def new_client(self, timeout: float) -> "redis.Redis":
        """For RQ, which needs redis-py."""
        if replication := self.replication:
            from dingbus.store.backend.replicated import rq_client

            return rq_client.connect(
                replication.url, lambda: self.run(replication.primary()), timeout
            )
        return _client_for(str(self.url), timeout)

    def run(self, steps: "Generator[Request | Exchange, Any, T]") -> T:
        try:
            request = next(steps)
            while True:
                try:
                    reply = self._perform(request)
                except Exception as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(reply)
        except StopIteration as done:
            result: T = done.value
            return result

    def now(self) -> int:
        return self.run(clock())

    def close(self) -> None:
        for connections in list(self._connections.values()):
            connections.hang_up()
        if "client" in vars(self):
            self.client.close()

    def _perform(self, request: Request | Exchange) -> Any:
        if isinstance(request, Exchange):
            connections = self._connections_to(request.peer)
            try:
                return connections.exchange(request.commands, request.meanwhile)
            except Failure as failure:
                if failure.spoils_connections:
                    connections.hang_up()
                raise
        if isinstance(request, Pause):
            return time.sleep(request.seconds)
        if isinstance(request, Listen):
            return self.run(listen.alone(request, self._timeout / 2))
        if isinstance(request, Local):
            return request.work(self)
        return self.run(exchanges.carry_out(request, self))

    def _connections_to(self, peer: Peer | None) -> "Sockets | ClientPool":
        """None stands for the only server of a bus that is not replicated."""
        known = self._connections.get(peer)
        return known or self._connections.setdefault(peer, self._choose_connections(peer))

    def _choose_connections(self, peer: Peer | None) -> "Sockets | ClientPool":
        try:
            return Sockets(*peer or (self.url or "", self._timeout))
        except ValueError:
            from dingbus.store.backend.redis_py import ClientPool

            return ClientPool(_client_for(*peer) if peer else self.client)


def _client_for(url: str, timeout: float) -> "redis.Redis":
    import redis

    from dingbus.store.backend.redis_py import connect

    return connect(url, timeout, redis.Redis)
