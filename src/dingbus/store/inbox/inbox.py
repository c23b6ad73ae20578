"""Finding and reading messages, without changing them."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import redis

from dingbus.errors import InvalidInput, Refused
from dingbus.model.message import GONE, Message, Trace
from dingbus.model.names import check_identifier, name_key
from dingbus.model.validation import checked
from dingbus.store import keys, records
from dingbus.store.backend.store import Store
from dingbus.store.gate.gate import gate_key
from dingbus.store.recipients.directory import Directory

OPEN_FOLDERS = ("held", "unread", "read")
ALL_FOLDERS = (*OPEN_FOLDERS, "archived", "gone")


def choose_folders(*, unread: bool, archive: bool, everything: bool) -> Sequence[str]:
    if unread + archive + everything > 1:
        raise InvalidInput("invalid_input", "Choose one of unread, archive and all.")
    if unread or archive:
        return ["unread" if unread else "archived"]
    return ALL_FOLDERS if everything else OPEN_FOLDERS


def messages(
    store: Store,
    name: str,
    folders: Sequence[str] = OPEN_FOLDERS,
    *,
    source: str | None = None,
    event_id: str | None = None,
    limit: int | None = None,
    after: str = "",
    newest_first: bool = False,
    deliverable: bool = False,
) -> Iterator[Message]:
    """A recipient's messages without their bodies, a page at a time, from after the id `after`."""
    for key, value in (("source", source), ("event_id", event_id)):
        if value is not None:
            checked(key, check_identifier, value)
    limit = limit and min(limit, sys.maxsize)
    if event_id is not None:
        found = _by_event_id(store, name, source, event_id)
        return islice((each for each in found if _folder_of(each) in folders), limit)
    query = {
        "folders": folders,
        "limit": min(limit or keys.PAGE, keys.PAGE),
        "newest_first": newest_first,
        "deliverable": deliverable,
        **({} if source is None else {"source": source}),
    }
    return islice(_pages(store, name, query, after and check_id(after)), limit)


def get(store: Store, message_id: str) -> Message:
    return records.message_from(stored_form(store, message_id))


def trace(store: Store, message_id: str) -> Trace:
    return records.parse(stored_form(store, message_id)).trace


def stored_form(store: Store, message_id: str) -> bytes:
    [stored] = store.run("inbox/fetch", check_id(message_id))
    if not stored:
        raise unknown_message(message_id)
    return bytes(stored)


def fetch(store: Store, ids: Iterable[str | bytes]) -> Iterator[Message]:
    """Those of the messages that have not been purged."""
    return map(records.message_from, _stored_forms(store, ids))


def fetch_records(store: Store, ids: Iterable[str | bytes]) -> Iterator[records.Record]:
    return map(records.parse, _stored_forms(store, ids))


def _stored_forms(store: Store, ids: Iterable[str | bytes]) -> Iterator[bytes]:
    remaining, page = iter(ids), list[str | bytes]()
    while page := [*page, *islice(remaining, keys.PAGE - len(page))]:
        found = store.run("inbox/fetch", *page)
        yield from filter(None, found)
        page = page[len(found) :]


def body(store: Store, message_id: str) -> bytes | None:
    """None once the message is purged."""
    found = store.call(lambda client: client.hget(keys.BODIES, message_id))
    return found if isinstance(found, bytes) else None


def with_bodies(store: Store, listed: Iterable[Message]) -> Iterator[Message]:
    for message in listed:
        message.body = body(store, message.id)
        if message.body is not None:
            yield message


def thread(store: Store, message_id: str) -> list[Message]:
    first = get(store, message_id).thread
    ids = [first.encode()]

    def next_page(client: redis.Redis) -> Any:
        return client.zrangebylex(keys.THREAD + first, b"(" + ids[-1], "+", 0, keys.PAGE)

    while later := store.call(next_page):
        ids += later
    return list(fetch(store, ids))


def sources_of(store: Store, name: str, cursor: int) -> tuple[int, list[str]]:
    """A page of the sources that a recipient holds messages from, and the next cursor or 0."""
    key = keys.SOURCES_OF + name_key(name)
    cursor, page = store.call(lambda client: client.hscan(key, cursor, count=keys.PAGE))
    return cursor, sorted(source.decode() for source in page)  # type: ignore[union-attr]


def receipts_of(
    store: Store, places: Sequence[tuple[str, str]], event_id: str
) -> list[bytes | None]:
    """What the gate holds for the event, for each recipient and source."""
    gate_keys = [gate_key(*place, event_id) for place in places]
    found: Any = store.call(lambda client: client.mget(gate_keys)) if places else []
    return list(found)


def check_id(message_id: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{records.ID_LENGTH}}}", plain := message_id.strip().lower()):
        raise unknown_message(message_id)
    return plain


def unknown_message(message_id: str) -> Refused:
    return Refused(
        "unknown_message",
        f"There is no message {message_id[:80]!r}. It may have been purged; "
        "`dingbus ls NAME --all` lists the ids.",
        message_id=message_id,
    )


def _folder_of(message: Message) -> str:
    return "gone" if message.state in GONE else message.state


def _pages(store: Store, name: str, query: dict[str, object], cursor: str) -> Iterator[Message]:
    while True:
        reply = store.run("inbox/list", name_key(name), json.dumps({**query, "cursor": cursor}))
        if not reply:
            raise Directory(store).unknown(name)
        yield from map(records.message_from, reply[1])
        if not (cursor := reply[0].decode()):
            return


def _by_event_id(store: Store, name: str, source: str | None, event_id: str) -> Iterator[Message]:
    """The gate is the index: one key for each source that the recipient has heard from."""
    directory = Directory(store)
    if directory.find(name) is None:
        raise directory.unknown(name)
    ids: set[bytes] = set()
    cursor = 0
    while True:
        cursor, sources = sources_of(store, name, cursor) if source is None else (0, [source])
        known = receipts_of(store, [(name, each) for each in sources], event_id)
        ids.update(value[: records.ID_LENGTH] for value in known if value)
        if not cursor:
            return fetch(store, sorted(ids))
