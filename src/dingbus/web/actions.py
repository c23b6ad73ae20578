"""What `web --actions` can change. Each is a POST with a token that only our own pages hold."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qs, quote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from dingbus import logs
from dingbus.errors import DingbusError, TryAgain
from dingbus.operations import messages, recipients
from dingbus.scheduler import manual
from dingbus.store.backend.store import Store
from dingbus.store.inbox.changes import Action as Change
from dingbus.store.sources import declarations
from dingbus.web.rendering import link, render

_LONGEST_FORM_BYTES = 1024
_MESSAGE, _RECIPIENT, _SOURCE = "/messages/{name}", "/recipients/{name}", "/source"


@dataclass(frozen=True)
class _Action:
    page: str
    verb: str
    act: Callable[[Store, str], object]
    outcome: str


def _change(action: Change, outcome: str) -> _Action:
    return _Action(_MESSAGE, action, lambda store, id: messages.change(store, action, id), outcome)


_ACTIONS = {
    "approved": _change("approve", "Approved."),
    "declined": _change("decline", "Declined."),
    "retried": _change("retry", "Its DING is tried again."),
    "archived": _change("archive", "Archived."),
    "all-retried": _Action(
        _RECIPIENT, "retry", messages.retry_failed, "The DINGs that failed are tried again."
    ),
    "paused": _Action(
        _RECIPIENT,
        "pause",
        partial(recipients.set_status, status="paused"),
        "Paused. It still accepts messages.",
    ),
    "resumed": _Action(
        _RECIPIENT, "resume", partial(recipients.set_status, status="active"), "Resumed."
    ),
    "source-paused": _Action(
        _SOURCE,
        "pause",
        partial(declarations.set_paused, paused=True),
        "Paused. The slots that pass meanwhile are skipped.",
    ),
    "source-resumed": _Action(
        _SOURCE, "resume", partial(declarations.set_paused, paused=False), "Resumed."
    ),
    "asked": _Action(
        _SOURCE,
        "run",
        manual.ask_worker,
        "Its worker was asked to run it. The outcome shows below.",
    ),
}


@dataclass(frozen=True)
class Offer:
    """What a page needs for its buttons: no token, no buttons."""

    token: str | None
    outcome: str | None


def new_token() -> str:
    return secrets.token_urlsafe(32)


def offer(request: Request) -> Offer:
    token, action = request.app.state.token, _ACTIONS.get(request.query_params.get("did", ""))
    return Offer(token, action.outcome if token and action else None)


def routes(store: Store) -> list[Route]:
    return [
        Route(f"{action.page}/{action.verb}", partial(_perform, store, did), methods=["POST"])
        for did, action in _ACTIONS.items()
    ]


async def _perform(store: Store, did: str, request: Request) -> Response:
    action, token = _ACTIONS[did], request.app.state.token
    if not token:
        raise HTTPException(405)
    # A source may have any name, so that is in the query.
    query = {} if request.path_params else {"name": request.query_params.get("name", "")}
    name = {**query, **request.path_params}["name"]
    page = action.page.format(name=quote(name, safe=""))

    def refusal(status: int, title: str, text: str) -> Response:
        return render("error.html", status, title=title, text=text, back=link(page, **query))

    if not await _is_ours(request, token):
        text = "This form is from another site, or from before `dingbus web` was restarted."
        return refusal(403, "Nothing was changed", f"{text} Go back, and try again.")
    try:
        await run_in_threadpool(action.act, store, name)
    except DingbusError as error:
        return refusal(*_heading_for(error), error.message)
    logs.info(did, name=name, client=request.client and request.client.host)
    return RedirectResponse(link(page, **query, did=did), 303)


async def _is_ours(request: Request, token: str) -> bool:
    # Another port of localhost is "same-site". Where a browser does not say, the token decides.
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        return False
    form = b""
    async for piece in request.stream():
        if len(form := form + piece) > _LONGEST_FORM_BYTES:
            return False
    [given, *_] = parse_qs(form.decode("latin-1")).get("token", [""])
    return hmac.compare_digest(given.encode(), token.encode())


def _heading_for(error: DingbusError) -> tuple[int, str]:
    if error.code == "not_permitted":
        return 403, "The dashboard's Redis user may not do that"
    if isinstance(error, TryAgain):
        return 503, "Try again later"
    return 404 if error.code.startswith("unknown_") else 409, "Nothing was changed"
