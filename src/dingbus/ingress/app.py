"""The HTTP application: which address leads where, and where errors become replies."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from dingbus import logs
from dingbus.errors import DingbusError, Refused
from dingbus.ingress import api, replies
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.inbox import api as inbox_api
from dingbus.ingress.intake import Intake
from dingbus.ingress.providers.request import Request
from dingbus.ingress.tokens import Holder, Keyring
from dingbus.ingress.webhook import Webhook
from dingbus.model.text import decode, shorten
from dingbus.store.backend.async_store import AsyncStore


class App:
    def __init__(self, intake: Intake, store: AsyncStore, mcp: inbox_api.Mcp) -> None:
        self._webhooks: dict[str, Webhook] = {}
        self.keyring = Keyring({})
        self._intake, self._bodies = intake, Bodies()
        self._inbox = inbox_api.InboxApi(store, self._bodies, self._authenticate, mcp)

    def follow(self, webhooks: Iterable[Webhook], keyring: Keyring) -> None:
        """A request that is under way ends as it began, unless it waits on an inbox."""
        self._webhooks = {webhook.name.lower(): webhook for webhook in webhooks}
        self.use(keyring)

    def use(self, keyring: Keyring) -> None:
        self.keyring = keyring
        self._inbox.polls.recheck_soon()

    def end_polls(self) -> None:
        self._inbox.polls.end_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(scope, receive)
        except DingbusError as error:
            path = shorten(scope["path"], 200)
            logs.warning("refused", path=path, error=error.code, message=error.message)
            response = replies.refusal(error)
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive) -> ASGIApp:
        # A provider that is redirected for a stray slash does not follow.
        path, method = scope["path"].strip("/").lower(), scope["method"]
        headers = {decode(name): decode(value) for name, value in scope["headers"]}
        request = Request(b"", headers, decode(scope["query_string"]))

        if webhook := self._webhooks.get(path):
            if method != "POST":
                return webhook.answer_other(method, request)
            return await self._with_body(request, receive, partial(webhook.answer, self._bodies))
        if path == "v1/events" and self.keyring:
            if method != "POST":
                raise replies.only("POST")
            holder = self._authenticate(request)
            api.check_may_emit(holder.token)
            answer = partial(api.answer, self._intake, self._bodies, holder)
            return await self._with_body(request, receive, answer)
        if inbox_api.is_own(path):
            return await self._inbox.answer(path, request, scope, receive)
        if path == "-/healthy":
            if method not in ("GET", "HEAD"):
                raise replies.only("GET")
            return replies.reply(200, {"healthy": True})
        table = "[tokens.NAME]" if path == "v1/events" else "[routes.NAME]"
        raise Refused("unknown_route", f"Nothing is declared here. See {table} in dingbus.toml.")

    def _authenticate(self, request: Request) -> Holder:
        return self.keyring.authenticate(request)

    async def _with_body(
        self, request: Request, receive: Receive, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request.body = await self._bodies.read(receive, request.headers)
        try:
            return await answer(request)
        finally:
            self._bodies.release(request.body)
