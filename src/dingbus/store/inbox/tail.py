"""Following new messages, as one window of time after another."""

from collections.abc import Sequence
from typing import Any

from dingbus.errors import RedisAway, TryAgain
from dingbus.model.names import name_key
from dingbus.model.selection import Selection
from dingbus.store import keys
from dingbus.store.backend.steps import Pages, Pause, Request, Steps, next_page, relayed
from dingbus.store.inbox import listing, signals
from dingbus.store.inbox.listing import Moment, OnBroken, Window

_SECONDS_WHILE_AWAY = 0.5
# A look visits every inbox that is followed, so many of them are looked at less often.
_SECONDS_FOR_AN_INBOX = 0.0002


def after(
    start: Moment, name: str | None, selection: Selection, on_broken: OnBroken | None
) -> Pages[bytes]:
    """The records of what comes after `start`, each once, for ever."""
    names: Sequence[str] = ()
    broken, broken_before = set[str](), set[str]()

    def report_once(error: TryAgain) -> None:
        broken.add(error.details["recipient"])
        if on_broken and error.details["recipient"] not in broken_before:
            on_broken(error)

    def look() -> Steps[tuple[list[bytes], Pages[bytes]] | None]:
        nonlocal start, names, broken, broken_before
        end = yield from listing.present()
        names = yield from listing.inboxes(name)
        broken_before, broken = broken, set()
        report = report_once if on_broken else None
        pages = listing.stored(names, selection, Window(start, end), report)
        while (page := (yield from next_page(pages))) == []:
            pass
        start = Moment(max(start.stored, end.stored), end.appeared)
        return (page, pages) if page else None

    topic = keys.EVERY_INBOX if name is None else name_key(name)
    while found := (yield from signals.until(topic, look, None)):
        first, rest = found
        yield first
        while (page := (yield from relayed(next_page(rest), _through_outages))) is not None:
            yield page
        yield Pause(len(names) * _SECONDS_FOR_AN_INBOX)


def _through_outages(request: Request) -> Steps[Any]:
    while True:
        try:
            return (yield request)
        except RedisAway:
            yield Pause(_SECONDS_WHILE_AWAY)
