"""Finding and reading messages, without changing them."""

import json
import re
import sys
from collections.abc import Sequence

from dingbus.errors import InvalidInput, Refused
from dingbus.model.message import GONE, Message, Trace
from dingbus.model.names import check_identifier, name_key
from dingbus.model.validation import checked
from dingbus.store import keys, records
from dingbus.store.backend.steps import (
    Commands,
    Pages,
    Steps,
    command,
    operation,
    paged_operation,
    script,
)
from dingbus.store.gate.gate import gate_key
from dingbus.store.recipients import directory
from dingbus.store.records import Record

OPEN_FOLDERS = ("held", "unread", "read")
ALL_FOLDERS = ("scheduled", *OPEN_FOLDERS, "archived", "gone")


def choose_folders(*, everything: bool, **only: bool) -> Sequence[str]:
    """`only` has a flag for each folder that can be listed alone."""
    chosen = [name for name, is_chosen in only.items() if is_chosen]
    if len(chosen) + everything > 1:
        raise InvalidInput("invalid_input", "Choose one of unread, scheduled, archive and all.")
    return chosen or (ALL_FOLDERS if everything else OPEN_FOLDERS)


@paged_operation
def messages(
    name: str,
    folders: Sequence[str] = OPEN_FOLDERS,
    *,
    source: str | None = None,
    event_id: str | None = None,
    limit: int | None = None,
    deliverable: bool = False,
) -> Pages[Message]:
    """A recipient's messages without their bodies, a page at a time."""
    for key, value in (("source", source), ("event_id", event_id)):
        if value is not None:
            checked(key, check_identifier, value)
    left = sys.maxsize if limit is None else limit
    if event_id is not None:
        found = yield from _by_event_id(name, source, event_id)
        yield [each for each in found if _folder_of(each) in folders][:left]
        return
    cursor = ""
    while left:
        cursor, found = yield from page_of(
            name, folders, cursor, limit=left, source=source, deliverable=deliverable
        )
        yield found
        left = left - len(found) if cursor else 0


def page_of(
    name: str,
    folders: Sequence[str],
    cursor: str,
    *,
    limit: int = keys.PAGE,
    source: str | None = None,
    newest_first: bool = False,
    deliverable: bool = False,
) -> Steps[tuple[str, list[Message]]]:
    """The next cursor, which is empty at the end, and a page that may be short or empty."""
    query = {
        "folders": folders,
        "cursor": cursor,
        "limit": min(limit, keys.PAGE),
        "newest_first": newest_first,
        "deliverable": deliverable,
        **({} if source is None else {"source": source}),
    }
    while (
        reply := (yield from script("inbox/list", name_key(name), json.dumps(query)))
    ) == b"again":
        pass
    if not reply:
        raise (yield from directory.unknown.steps(name))
    return reply[0].decode(), list(map(records.message_from, reply[1]))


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


def unknown_message(message_id: str) -> Refused:
    return Refused(
        "unknown_message",
        f"There is no message {message_id[:80]!r}. It may have been purged; "
        "`dingbus ls NAME --all` lists the ids.",
        message_id=message_id,
    )


def _folder_of(message: Message) -> str:
    return "gone" if message.state in GONE else message.state


def _by_event_id(name: str, source: str | None, event_id: str) -> Steps[list[Message]]:
    """The gate is the index: one key for each source that the recipient has heard from."""
    if (yield from directory.find.steps(name)) is None:
        raise (yield from directory.unknown.steps(name))
    ids: set[bytes] = set()
    cursor = 0
    while True:
        cursor, sources = (yield from sources_of(name, cursor)) if source is None else (0, [source])
        known = yield from receipts_of([(name, each) for each in sources], event_id)
        ids.update(value[: keys.ID_LENGTH] for value in known if value)
        if not cursor:
            return (yield from fetch.steps(sorted(ids)))
