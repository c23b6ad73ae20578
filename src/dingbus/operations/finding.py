"""Finding messages, following new ones, and making new messages from old."""

import warnings

from dingbus.errors import TryAgain
from dingbus.model.message import Message
from dingbus.model.replay import Replayed, check_key
from dingbus.model.selection import KEPT_FOLDERS, Filters, select
from dingbus.model.validation import checked
from dingbus.store import records
from dingbus.store.backend.steps import Pages, next_page, paged_operation
from dingbus.store.inbox import listing
from dingbus.store.inbox.listing import OnBroken
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import directory


def _warn(error: TryAgain) -> None:
    warnings.warn(error.message, RuntimeWarning, stacklevel=1)


@paged_operation
def ls(name: str | None, filters: Filters, on_broken: OnBroken = _warn) -> Pages[Message]:
    """With no name, in all inboxes; then one that is broken stops no other."""
    selection = select(filters)
    yield from sweep.step.steps()
    names = yield from listing.inboxes(name)
    window = yield from listing.window_of(selection)
    yield from _as_messages(listing.stored(names, selection, window, None if name else on_broken))


@paged_operation
def tail(name: str | None, filters: Filters, on_broken: OnBroken = _warn) -> Pages[Message]:
    """It never ends. Its first page is empty, and whatever comes after that page is followed."""
    from dingbus.store.inbox.tail import after

    selection = select(filters, (*KEPT_FOLDERS, "gone"))
    if name is not None:
        yield from directory.require.steps(name)
    window = yield from listing.window_of(selection)
    start = window.after if window else (yield from listing.present())
    yield []
    yield from _as_messages(after(start, name, selection, None if name else on_broken))


@paged_operation
def replay(
    name: str, filters: Filters, *, key: str, to: str | None, dry_run: bool
) -> Pages[Replayed]:
    """It takes only what was there when it began, so it ends however fast messages come."""
    from dingbus.store.inbox.replay import Run  # It needs the gate, which `ls` never loads.

    checked("key", check_key, key)
    selection = select(filters, KEPT_FOLDERS)
    target = yield from directory.require_live.steps(name if to is None else to)
    run = Run(key, target, dry_run=dry_run)
    yield from sweep.step.steps()
    window = (yield from listing.window_of(selection)) or listing.Window()
    pages = listing.stored([name], selection, window.ending((yield from listing.present())))
    while (page := (yield from next_page(pages))) is not None:
        yield []  # For a caller that shows progress.
        yield from run.copy(list(map(records.parse, page)))


def _as_messages(pages: Pages[bytes]) -> Pages[Message]:
    while (page := (yield from next_page(pages))) is not None:
        yield list(map(records.message_from, page))
