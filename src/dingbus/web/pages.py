"""The pages. Each asks the store and fills a template; none marks a message read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from dingbus.errors import Refused
from dingbus.health import checks, inboxes, snapshot
from dingbus.model.names import check_identifier
from dingbus.model.selection import ALL_FOLDERS
from dingbus.model.validation import checked
from dingbus.operations import messages, recipients
from dingbus.store.backend import server
from dingbus.store.backend.store import Store
from dingbus.store.inbox import browse, inbox
from dingbus.store.results import results
from dingbus.store.sources import sources
from dingbus.store.stats import stats
from dingbus.web import actions, bodies, explanation, plot
from dingbus.web.rendering import render

_MESSAGES_ON_A_PAGE = 50
_ROWS_ON_A_PAGE = 100
_NEIGHBOURS_IN_THREAD = 25
_SLOTS_IN_STRIP = 60
_STATES = ("unread", browse.FAILED, "held", "scheduled", "read", "archived", "gone")


@dataclass(frozen=True)
class _Part:
    """The rows of a long table that one page shows."""

    rows: Sequence[object]
    number: int
    pages: int


def overview(store: Store, request: Request) -> Response:
    taken = snapshot.take(store)
    if taken.is_empty and not taken.replicated:
        return render("welcome.html", is_live=True)
    return render(
        "overview.html",
        is_live=True,
        snapshot=taken,
        findings=checks.find(taken),
        inboxes=_part(taken.inboxes, request.query_params.get("recipients", "")),
        sources=_part(taken.sources, request.query_params.get("sources", "")),
        expectations=_part(taken.standings(), request.query_params.get("expectations", "")),
        plot=plot.last_day(store.run(server.glance(stats.traffic.steps())), taken.at),
    )


def recipient(store: Store, request: Request) -> Response:
    [shown] = inboxes.gather(store, request.path_params["name"])
    key, query = shown.recipient.key, request.query_params
    state = query["state"] if query.get("state") in _STATES else ""
    source, event_id = _typed(request, "source"), _typed(request, "event_id")
    before = query.get("before", "")
    found = page = None
    if event_id:
        found = _search(store, [shown.name], source, event_id, request)
    else:
        folders = [state] if state else ALL_FOLDERS
        look = partial(browse.page, store, key, folders, before=before, size=_MESSAGES_ON_A_PAGE)
        page = look(source=source)
        if source != source.strip() and not (page.messages or page.older):
            source = source.strip()
            page = look(source=source)
    return render(
        "inbox.html",
        offer=actions.offer(request),
        inbox=shown,
        states=_STATES,
        state=state,
        source=source,
        event_id=event_id,
        before=before,
        page=page,
        found=found,
        sources=browse.some_sources(store, key),
    )


def search(store: Store, request: Request) -> Response:
    source, event_id = _typed(request, "source"), _typed(request, "event_id")
    everyone = sorted(each.name for each in recipients.find(store, with_postmaster=True))
    found = _search(store, everyone, source, event_id, request) if event_id else None
    if found and not found.arrivals:
        with suppress(Refused):
            return RedirectResponse(f"/messages/{inbox.get(store, event_id).id}", 303)
    return render("search.html", source=source, event_id=event_id, found=found)


def message(store: Store, request: Request) -> Response:
    trace = messages.trace(store, request.path_params["id"])
    shown = trace.message
    [owner] = inboxes.gather(store, shown.recipient)
    start = browse.excerpt(store, shown.id, bodies.BYTES_SHOWN)
    result = shown.result and results.excerpt(store, shown.id, bodies.BYTES_SHOWN)
    thread, thread_length = browse.thread_around(store, shown, _NEIGHBOURS_IN_THREAD)
    return render(
        "message.html",
        offer=actions.offer(request),
        message=shown,
        history=trace.history,
        is_woken=bool(owner.recipient.transport),
        explanation=explanation.about(trace, owner),
        body=None if start is None else bodies.show(start, shown.size),
        result=shown.result and result and bodies.show(result, shown.result.size),
        thread=thread,
        thread_length=thread_length,
    )


def download(store: Store, request: Request) -> Response:
    message_id = inbox.get(store, request.path_params["id"]).id
    if browse.excerpt(store, message_id, 0) is None:
        raise Refused("message_held", f"Message {message_id} has not been approved.")
    if (body := inbox.body(store, message_id)) is None:
        raise inbox.unknown_message(message_id)
    return _attachment(body, f"{message_id}.body")


def download_result(store: Store, request: Request) -> Response:
    found = results.with_body(store, inbox.get(store, request.path_params["id"]))
    if not found.result or found.result.body is None:
        raise Refused("unknown_message", f"Message {found.id} has no result.")
    return _attachment(found.result.body, f"{found.id}.result")


def _attachment(body: bytes, name: str) -> Response:
    # Never the body's own type: a browser would run HTML as this site.
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(body, media_type="application/octet-stream", headers=disposition)


def source(store: Store, request: Request) -> Response:
    name = request.query_params.get("name", "")
    history = sources.history(store, name, _SLOTS_IN_STRIP)
    if not (found := sources.statuses(store, name)):
        raise sources.unknown(store, name)
    return render(
        "source.html", is_live=True, status=found[0], history=history, offer=actions.offer(request)
    )


def _typed(request: Request, name: str) -> str:
    """A field of a form. Blank is not given, and what no message could have is refused."""
    text = request.query_params.get(name, "")
    if not text.strip():
        return ""
    checked(name.replace("_", " "), check_identifier, text.strip())
    return text


def _search(
    store: Store, names: Sequence[str], source: str, event_id: str, request: Request
) -> browse.Search:
    """A pasted id often brings a space along, but an id may also really have one."""
    start = request.query_params.get("start", "")
    look = partial(browse.search, store, names, start=start, size=_MESSAGES_ON_A_PAGE)
    found = look(source, event_id)
    if found.arrivals or (source, event_id) == (trimmed := (source.strip(), event_id.strip())):
        return found
    return look(*trimmed)


def _part(rows: Sequence[object], asked: str) -> _Part:
    pages = max(1, -(-len(rows) // _ROWS_ON_A_PAGE))
    number = min(max(int(asked[:9]), 1), pages) if asked.isdecimal() else 1
    return _Part(rows[(number - 1) * _ROWS_ON_A_PAGE :][:_ROWS_ON_A_PAGE], number, pages)
