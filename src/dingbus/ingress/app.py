"""The HTTP application: which address leads where, and where errors become replies."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from dingbus import logs
from dingbus.errors import DingbusError, Refused
from dingbus.ingress import replies
from dingbus.ingress.api import Api
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.providers.request import Request
from dingbus.ingress.webhook import Webhook
from dingbus.model.text import decode, shorten


class App:
    def __init__(self) -> None:
        self._webhooks: dict[str, Webhook] = {}
        self._api: Api | None = None
        self._bodies = Bodies()

    def follow(self, webhooks: Iterable[Webhook], api: Api | None) -> None:
        """A request that is under way ends as it began."""
        self._webhooks, self._api = {webhook.name.lower(): webhook for webhook in webhooks}, api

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

    async def _answer(self, scope: Scope, receive: Receive) -> Response:
        # A provider that is redirected for a stray slash does not follow.
        path, method = scope["path"].strip("/").lower(), scope["method"]
        headers = {decode(name): decode(value) for name, value in scope["headers"]}
        request = Request(b"", headers, decode(scope["query_string"]))

        if webhook := self._webhooks.get(path):
            if method != "POST":
                return webhook.answer_other(method, request)
            return await self._with_body(request, receive, partial(webhook.answer, self._bodies))
        if path == "v1/events" and (api := self._api):
            if method != "POST":
                raise replies.only("POST")
            answer = partial(api.answer, self._bodies, api.authenticate(request))
            return await self._with_body(request, receive, answer)
        if path == "-/healthy":
            if method not in ("GET", "HEAD"):
                raise replies.only("GET")
            return replies.reply(200, {"healthy": True})
        table = "[tokens.NAME]" if path == "v1/events" else "[routes.NAME]"
        raise Refused("unknown_route", f"Nothing is declared here. See {table} in dingbus.toml.")

    async def _with_body(
        self, request: Request, receive: Receive, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        request.body = await self._bodies.read(receive, request.headers)
        try:
            return await answer(request)
        finally:
            self._bodies.release(request.body)
