"""The dashboard's addresses, and the one place where errors become pages."""

from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from dingbus.errors import DingbusError, RedisAway
from dingbus.store.backend.store import Store
from dingbus.web import actions, metrics, pages
from dingbus.web.guard import Guard
from dingbus.web.rendering import render

Page = Callable[[Store, Request], Response]

_PAGES: dict[str, Page] = {
    "/": pages.overview,
    "/recipients/{name}": pages.recipient,
    "/messages/{id}": pages.message,
    "/messages/{id}/body": pages.download,
    "/messages/{id}/result": pages.download_result,
    "/source": pages.source,  # A source may have any name, so that goes in the query.
    "/search": pages.search,
    "/metrics": metrics.page,
}
_NOT_FOUND = ("unknown_recipient", "unknown_message", "unknown_source", "invalid_name")


def create(
    store: Store, *, password: str = "", on_loopback: bool = True, has_actions: bool = False
) -> ASGIApp:
    def route(path: str, page: Page) -> Route:
        # A plain function, so that Starlette runs it in a thread while it waits for Redis.
        return Route(path, lambda request: page(store, request))

    routes = [
        *(route(path, page) for path, page in _PAGES.items()),
        *actions.routes(store),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    handlers = {DingbusError: _refusal_page, HTTPException: _http_error_page}
    site = Starlette(routes=routes, exception_handlers=handlers)  # type: ignore[arg-type]
    site.state.token = actions.new_token() if has_actions else None
    return Guard(site, password, on_loopback=on_loopback)


def _refusal_page(request: Request, error: DingbusError) -> Response:
    if error.code == "no_bus":
        return render("welcome.html", is_live=True)
    if error.code in _NOT_FOUND:
        return render("error.html", 404, title="Not found", text=error.message)
    if error.code == "invalid_input":
        return render("error.html", 400, title="That cannot be looked up", text=error.message)
    if error.code == "message_held":
        return render("error.html", 403, title="Withheld", text=error.message)
    title = "Redis is away" if isinstance(error, RedisAway) else "The bus cannot be read"
    return render("error.html", 503, title=title, text=error.message, is_live=True)


def _http_error_page(request: Request, error: HTTPException) -> Response:
    text = "No such page."
    if error.status_code == 405:
        text = "Only a page's buttons change anything, and only under `dingbus web --actions`."
    response = render("error.html", error.status_code, title=error.detail, text=text)
    response.headers.update(error.headers or {})
    return response
