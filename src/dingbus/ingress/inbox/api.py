"""From a request to an endpoint's operation, and from its outcome to the reply."""

import re
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, cast
from urllib.parse import parse_qsl

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope

from dingbus import logs
from dingbus.errors import DingbusError, InvalidInput, TryAgain
from dingbus.ingress import replies
from dingbus.ingress.bodies import Bodies
from dingbus.ingress.inbox import forms, openapi
from dingbus.ingress.inbox.answers import Answer, Answers
from dingbus.ingress.inbox.endpoints import ENDPOINTS, Endpoint
from dingbus.ingress.inbox.listeners import Listeners
from dingbus.ingress.inbox.polls import OpenPolls, Poll
from dingbus.ingress.inbox.takers import Takers
from dingbus.ingress.providers.request import Request
from dingbus.ingress.tokens import Holder
from dingbus.model.message import Message
from dingbus.model.names import name_key
from dingbus.model.validation import parse_json
from dingbus.operations import leases
from dingbus.operations.guests import Guest, guest_of, not_allowed
from dingbus.store.backend.async_store import AsyncStore
from dingbus.store.backend.steps import Steps

# Answers one request to /mcp, given its scope and its body.
Mcp: TypeAlias = Callable[[AsyncStore, Guest, Scope, bytes], Coroutine[Any, Any, Response]]

_BY_PATH = {each.path.strip("/"): each for each in ENDPOINTS}
_METHODS = {path: each.method for path, each in _BY_PATH.items()}
_METHODS |= {"mcp": "POST", "v1/openapi.json": "GET"}
_ID = re.compile("(?<=^v1/messages/)[^/]+")


def is_own(path: str) -> bool:
    return _ID.sub("{id}", path) in _METHODS


class InboxApi:
    def __init__(
        self, store: AsyncStore, bodies: Bodies, authenticate: Callable[[Request], Holder], mcp: Mcp
    ) -> None:
        self._store, self._bodies, self._authenticate, self._mcp = store, bodies, authenticate, mcp
        self.polls, self._listeners, self._takers = OpenPolls(), Listeners(store), Takers()
        self._answers = Answers(store)

    async def answer(self, path: str, request: Request, scope: Scope, receive: Receive) -> ASGIApp:
        holder = self._authenticate(request)
        if not (guest := guest_of(holder.token)):
            raise not_allowed("use an inbox", "as")
        template = _ID.sub("{id}", path)
        if scope["method"] != _METHODS[template]:
            raise replies.only(_METHODS[template])
        if template == "v1/openapi.json":
            return replies.reply(200, openapi.document())

        poll = Poll(holder.name, partial(self._recheck, request, holder))
        request.body = await self._bodies.read(receive, request.headers)
        try:
            await self._bodies.unpack(request)
            poll.recheck()  # The file may have changed while the body arrived.
            if template == "mcp":
                return await self._answer_mcp(poll, guest, scope, request.body, receive)
            endpoint, message_id = _BY_PATH[template], "".join(_ID.findall(path))
            form = endpoint.form.read(_document(endpoint, request))
            if isinstance(form, forms.Poll | forms.Next):
                self._bodies.release(request.body)  # Or it would crowd out webhooks while it waits.
                request.body = b""
                with self._answers.begin(holder.name, form.wait) as answer:
                    return await self._answer_poll(poll, answer, guest, endpoint, form, receive)
            steps: Steps[Any] = endpoint.act(guest, form, message_id)
            if not endpoint.shows_bodies:
                return replies.reply(endpoint.status, (await self._store.run(steps)).to_json())
            with self._answers.begin(holder.name, 0) as answer:
                return answer.reply((await answer.gather(steps)).to_json())
        except DingbusError as error:
            told = guest.as_told(error)
            if told is not error and isinstance(told, TryAgain):
                logs.warning("cannot use Redis", error=error.code, message=error.message)
            raise told from None
        finally:
            self._bodies.release(request.body)

    async def _answer_poll(
        self,
        poll: Poll,
        answer: Answer,
        guest: Guest,
        endpoint: Endpoint,
        form: forms.Poll | forms.Next,
        hang_up: Callable[[], Awaitable[object]],
    ) -> ASGIApp:
        name = name_key(guest.name)

        async def ask(wait: float) -> list[Message]:
            steps = endpoint.act(guest, form.model_copy(update={"wait": wait}), "")
            return cast(list[Message], await answer.gather(poll.watching(steps)))

        async def work() -> list[Message]:
            # One with a `started_at` may pass over what those behind it would take.
            if isinstance(form, forms.Next) and not form.started_at:
                return await self._takers.in_turn(name, form.wait, ask)
            return await ask(form.wait)

        if form.wait:
            with self._listeners.including(name):
                found = await self.polls.hold(poll, work, hang_up) or []
        else:
            found = await ask(0)
        # One that named its invocation can ask again. Any other would leave them to the lease.
        if poll.is_lost and isinstance(form, forms.Next) and (poll.refusal or not form.invocation):
            for each in found:
                with suppress(DingbusError):
                    await self._store.run(leases.release.steps(each.id, invocation=form.taker))
        if poll.refusal:
            raise poll.refusal
        spell = leases.to_json if isinstance(form, forms.Next) else Message.to_json
        return answer.reply({"messages": list(map(spell, found))})

    async def _answer_mcp(
        self, poll: Poll, guest: Guest, scope: Scope, body: bytes, receive: Receive
    ) -> Response:
        work = partial(self._mcp, self._store, guest, scope, body)
        if (response := await self.polls.hold(poll, work, receive)) and not poll.refusal:
            return response
        raise poll.refusal or TryAgain("interrupted", "The request was cut off. Send it again.")

    def _recheck(self, request: Request, holder: Holder) -> None:
        now = self._authenticate(request).token
        if (now.acts_as, now.recipients) != (holder.token.acts_as, holder.token.recipients):
            raise TryAgain("token_changed", "The token's rights changed. Ask again.", retry_after=0)


def _document(endpoint: Endpoint, request: Request) -> object:
    """A query's digits are numbers. A body comes with no query, which would be passed over."""
    pairs = parse_qsl(request.query, keep_blank_values=True)
    query = {key: int(each) if re.fullmatch("[0-9]{1,9}", each) else each for key, each in pairs}
    if len(query) < len(pairs):
        raise InvalidInput("invalid_input", "The query has a key twice. Keep one.")
    if endpoint.method == "GET":
        return query
    if query:
        raise InvalidInput("invalid_input", "This address takes no query. Use the JSON body.")
    return parse_json(request.body) if request.body.strip() else {}
