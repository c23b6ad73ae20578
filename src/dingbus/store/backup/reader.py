"""Reading an export from a file, and refusing one that is cut off or damaged."""

import codecs
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO, get_args

from pydantic import ValidationError

from dingbus.errors import InvalidInput
from dingbus.model import limits
from dingbus.model.names import POSTMASTER
from dingbus.model.text import counted
from dingbus.model.validation import invalid, parse_json
from dingbus.store.backup import entries
from dingbus.store.backup.entries import End, Entry, Header
from dingbus.store.backup.message_entries import MessageEntry

# JSON spells a control code in six characters.
_LONGEST_LINE = 6 * limits.BODY_BYTES + 2**20
_MODELS = {model.model_fields["type"].default: model for model in get_args(Entry)}


def read(file: BinaryIO) -> Iterator[Entry]:
    """Each line from the header to the end. A fault is raised where it is met."""
    lines = _lines(file)
    yield _header(*next(lines, (1, b"")))
    order = _Order()
    for number, line in lines:
        entry = _entry(number, line)
        if mistake := order.mistake_in(entry):
            raise _damaged(number, mistake)
        yield entry
        if isinstance(entry, End):
            break
    else:
        raise _cut_off()
    for number, _ in lines:
        raise _damaged(number, "It comes after the end of the export; a file holds only one.")


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), start=1):
        if len(line) == _LONGEST_LINE:
            raise _damaged(number, f"It is over the limit of {_LONGEST_LINE // 2**20} MiB.")
        if line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _header(number: int, line: bytes) -> Header:
    if not line:
        raise _cut_off()
    try:
        document = parse_json(line)
    except InvalidInput as error:
        if b"}\r{" in line:
            raise _not_an_export("Its lines end in CR alone. Save it with LF or CRLF.") from None
        if line.startswith(b"{") and not line.endswith(b"\n"):
            raise _cut_off() from None
        raise _not_an_export(f"{error.message} If it is compressed, unpack it first.") from None
    if not isinstance(document, dict) or document.get("type") != "dingbus-export":
        raise _not_an_export('Its first line must have "type": "dingbus-export".')
    version = document.get("version")
    if isinstance(version, int) and version > entries.VERSION:
        raise InvalidInput(
            "format_too_new",
            f"This export is in version {version}, and this dingbus reads version "
            f"{entries.VERSION}. Upgrade dingbus.",
        )
    header: Header = _validated(number, Header, document)
    return header


def _entry(number: int, line: bytes) -> Entry:
    try:
        document = parse_json(line)
    except InvalidInput as error:
        raise _damaged(number, error.message) if line.endswith(b"\n") else _cut_off() from None
    if isinstance(document, dict) and "error" in document:
        raise _cut_off()  # `export --json` ends with its refusal.
    kind = document.get("type") if isinstance(document, dict) else None
    if not isinstance(kind, str) or kind not in _MODELS:
        raise _damaged(number, f"type: must be one of {', '.join(_MODELS)}.")
    entry: Entry = _validated(number, _MODELS[kind], document)
    return entry


def _validated(number: int, model: Any, document: dict[str, Any]) -> Any:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise _damaged(number, invalid(error, model.model_fields).message) from None


class _Order:
    """The rules between lines, on which the import's scripts rely."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._declared: set[tuple[str, str]] = set()
        self._newest_id_of: dict[str, str] = {}
        self._newest_version = 0

    def mistake_in(self, entry: Entry) -> str | None:
        if isinstance(entry, End):
            return self._in_end(entry)
        self._counts[entry.type] += 1
        match entry:
            case Header():
                return "A second export begins here, before the first has ended."
            case entries.RecipientEntry() | entries.ExpectationEntry():
                return self._in_declaration(entry.type, entry.declaration.key)
            case entries.SourceEntry():
                return self._in_declaration(entry.type, entry.declaration.name)
            case entries.SubscriptionEntry():
                return self._in_subscription(entry)
            case MessageEntry():
                return self._in_message(entry.recipient.lower(), entry.id)
        return None

    def _in_declaration(self, kind: str, name: str) -> str | None:
        if (kind, name) in self._declared:
            return f"An earlier line also declares the {kind} {name}."
        self._declared.add((kind, name))
        return None

    def _in_subscription(self, entry: entries.SubscriptionEntry) -> str | None:
        if entry.version <= self._newest_version:
            return "Subscriptions must come once each, in the order of their versions."
        self._newest_version = entry.version
        return self._in_declaration(entry.type, entry.id)

    def _in_message(self, recipient: str, message_id: str) -> str | None:
        if ("recipient", recipient) not in self._declared and recipient != POSTMASTER:
            return f"No earlier line declares the recipient {recipient}."
        if message_id <= self._newest_id_of.get(recipient, ""):
            return "A recipient's messages must come once each, in the order of their ids."
        self._newest_id_of[recipient] = message_id
        return None

    def _in_end(self, end: End) -> str | None:
        for kind in sorted({*self._counts, *end.counts}):
            if (found := self._counts[kind]) != (written := end.counts.get(kind, 0)):
                return f"The export had {counted(written, f'{kind} line')}; the file has {found:,}."
        if max(self._newest_id_of.values(), default="") > (end.last_id or ""):
            return "last_id: must not be below the id of any message."
        return None


def _cut_off() -> InvalidInput:
    return InvalidInput(
        "export_cut_off",
        "The export is cut off: its end is missing. Copy it again, or use an earlier one.",
    )


def _not_an_export(cause: str) -> InvalidInput:
    return InvalidInput("invalid_export", f"This is not what `dingbus export` writes. {cause}")


def _damaged(number: int, cause: str) -> InvalidInput:
    return InvalidInput(
        "invalid_export",
        f"Line {number} of the export: {cause} Mend the file, or use another copy.",
        line=number,
    )
