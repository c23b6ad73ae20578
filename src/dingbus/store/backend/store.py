"""One bus, and the driver that runs operations on it by blocking."""

import time
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from dingbus import settings
from dingbus.errors import InvalidInput
from dingbus.store.backend import exchanges, listen
from dingbus.store.backend.exchanges import Exchange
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
        self._connections = self._choose_connections()
        self.address = self._connections.address  # Without credentials.
        self.is_fake = self._connections.is_fake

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
        """For RQ, which needs redis-py."""
        import redis

        from dingbus.store.backend.redis_py import connect

        return connect(str(self.url), self._timeout, redis.Redis)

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
        self._connections.hang_up()
        if "client" in vars(self):
            self.client.close()

    def _perform(self, request: Request | Exchange) -> Any:
        if isinstance(request, Exchange):
            try:
                return self._connections.exchange(*request)
            except Failure as failure:
                if failure.spoils_connections:
                    self._connections.hang_up()
                raise
        if isinstance(request, Pause):
            return time.sleep(request.seconds)
        if isinstance(request, Listen):
            return self.run(listen.alone(request, (self._connections.timeout or self._timeout) / 2))
        if isinstance(request, Local):
            return request.work(self)
        return self.run(exchanges.carry_out(request, self))

    def _choose_connections(self) -> "Sockets | ClientPool":
        try:
            return Sockets(self.url or "", self._timeout)
        except ValueError:
            from dingbus.store.backend.redis_py import ClientPool

            return ClientPool(self.client)
