"""Finding and reading messages, without changing them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from dingbus.errors import Refused
from dingbus.model.message import Message, Trace
from dingbus.model.names import name_key
from dingbus.store import keys, records
from dingbus.store.backend.steps import (
    Commands,
    Pages,
    Steps,
    Word,
    command,
    operation,
    paged_operation,
    script,
)
from dingbus.store.gate.gate import gate_key
from dingbus.store.recipients import directory
from dingbus.store.records import Record

_BYTES_IN_A_BATCH = 4 * 2**20

# A cursor, which is empty at the end; records; and their positions.
RawPage = tuple[bytes, list[bytes], list[bytes]]


@paged_operation
def messages(
    name: str, folders: Sequence[str], *, limit: int, deliverable: bool = False
) -> Pages[Message]:
    """A recipient's messages without their bodies, a page at a time."""
    cursor = ""
    while limit:
        cursor, found = yield from page_of(
            name, folders, cursor, limit=limit, deliverable=deliverable
        )
        yield found
        limit = limit - len(found) if cursor else 0


def page_of(
    name: str, folders: Sequence[str], cursor: str, *, limit: int = keys.PAGE, **more: object
) -> Steps[tuple[str, list[Message]]]:
    """The next cursor, which is empty at the end, and a page that may be short or empty.

    `more` is the rest of the query of list.lua.
    """
    query = {"folders": folders, "limit": limit, **{key: more[key] for key in more if more[key]}}
    while not (pages := (yield from pages_of(query, [(name, cursor.encode(), b"")]))):
        pass
    [page] = pages
    assert not isinstance(page, bytes)  # It was not guarded.
    following, found, _ = page
    return following.decode(), list(map(records.message_from, found))


def pages_of(
    query: Mapping[str, object], asked: Sequence[tuple[str, bytes, bytes]]
) -> Steps[list[RawPage | bytes]]:
    """A page for the first few of those asked for, or for none while messages are appearing.

    If the query is `guarded`, a broken inbox has its error in the place of a page.
    """
    words: Iterable[Word] = (word for name, at, ids in asked for word in (name_key(name), at, ids))
    pages: list[RawPage | bytes] = yield from script("inbox/list", json.dumps(query), *words)
    for (name, _, _), page in zip(asked, pages, strict=False):
        if not page:
            raise (yield from directory.unknown.steps(name))
    return pages


@operation
def get(message_id: str) -> Steps[Message]:
    return (yield from record.steps(message_id)).message


@operation
def trace(message_id: str) -> Steps[Trace]:
    return (yield from record.steps(message_id)).trace


@operation
def record(message_id: str) -> Steps[Record]:
    if not (found := (yield from records_of([check_id(message_id)]))):
        raise unknown_message(message_id)
    return found[0]


@operation
def shown_to(message_id: str, name: str) -> Steps[Record]:
    """To a recipient, a message that is neither to it nor from it is unknown."""
    stored = yield from script("inbox/show", check_id(message_id), name_key(name))
    if not stored:
        raise unknown_message(message_id)
    if stored == b"withheld":
        raise withheld(check_id(message_id))
    return records.parse(stored)


@operation
def fetch(ids: Sequence[str | bytes]) -> Steps[list[Message]]:
    return [each.message for each in (yield from records_of(ids))]


def records_of(ids: Sequence[str | bytes]) -> Steps[list[Record]]:
    """Those of the messages that have not been purged."""
    found: list[bytes | None] = []
    while page := ids[len(found) : len(found) + keys.PAGE]:
        found += yield from script("inbox/fetch", *page)
    return [records.parse(each) for each in found if each]


@operation
def body(message_id: str) -> Steps[bytes | None]:
    """None once the message is purged."""
    return (yield from bodies_of([message_id]))[0]


def bodies_of(ids: Sequence[str]) -> Steps[list[bytes | None]]:
    """Each large body is a command, so that Redis can serve others in between."""
    if not ids:
        return []
    contents, *apart = yield Commands(
        [("HMGET", keys.CONTENTS, *ids), *(("HGET", keys.BODIES, each) for each in ids)]
    )
    return [
        records.attached_body(content) if content and body is None else body
        for content, body in zip(contents, apart, strict=True)
    ]


@operation
def with_bodies(listed: Sequence[Message]) -> Steps[list[Message]]:
    """Those that have not been purged."""
    bodies = yield from bodies_of([each.id for each in listed])
    for message, found in zip(listed, bodies, strict=True):
        message.body = found
    return [each for each in listed if each.body is not None]


def in_batches(listed: Iterable[Message]) -> Iterator[list[Message]]:
    """Few enough at a time for their bodies to be held in memory."""
    batch, size = list[Message](), 0
    for message in listed:
        batch.append(message)
        size += message.size
        if len(batch) == keys.PAGE or size >= _BYTES_IN_A_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@operation
def thread(message_id: str) -> Steps[list[Message]]:
    first = (yield from get.steps(message_id)).thread
    key, ids, later = keys.THREAD + first, [], [first.encode()]
    while later:
        ids += later
        later = yield from command("ZRANGEBYLEX", key, b"(" + ids[-1], "+", "LIMIT", 0, keys.PAGE)
    return (yield from fetch.steps(ids))


def sources_of(name: str, cursor: int) -> Steps[tuple[int, list[str]]]:
    """A page of the sources that a recipient holds messages from, and the next cursor or 0."""
    key = keys.SOURCES_OF + name_key(name)
    following, page = yield from command("HSCAN", key, cursor, "COUNT", keys.PAGE)
    return int(following), sorted(source.decode() for source in page[::2])


def receipts_of(places: Sequence[tuple[str, str]], event_id: str) -> Steps[list[bytes | None]]:
    """What the gate holds for the event, for each recipient and source."""
    if not places:
        return []
    return list((yield from command("MGET", *(gate_key(*place, event_id) for place in places))))


def check_id(message_id: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{keys.ID_LENGTH}}}", plain := message_id.strip().lower()):
        raise unknown_message(message_id)
    return plain


def withheld(message_id: str, **about: str) -> Refused:
    return Refused(
        "message_held",
        f"Message {message_id} has not been approved, so its body is withheld. "
        "The owner of the inbox decides with `dingbus approve` or `dingbus decline`.",
        message_id=message_id,
        **about,
    )


def unknown_message(message_id: str) -> Refused:
    return Refused(
        "unknown_message",
        f"There is no message {message_id[:80]!r}. It may have been purged; "
        "`dingbus ls NAME --all` lists the ids.",
        message_id=message_id,
    )


def ids_of(name: str, source: str | None, event_id: str) -> Steps[list[bytes]]:
    """The gate is the index: one key for each source that the recipient has heard from."""
    ids: set[bytes] = set()
    cursor = 0
    while True:
        cursor, sources = (yield from sources_of(name, cursor)) if source is None else (0, [source])
        known = yield from receipts_of([(name, each) for each in sources], event_id)
        ids.update(value[: keys.ID_LENGTH] for value in known if value)
        if not cursor:
            return sorted(ids)
