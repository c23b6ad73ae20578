"""Turning the output of a long-running command or a poller into events, one for each line."""

from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from dingbus import logs
from dingbus.errors import InvalidInput
from dingbus.model import documents, limits
from dingbus.model.documents import scalar_text
from dingbus.model.names import check_identifier
from dingbus.model.source import Source
from dingbus.scheduler.events import Event, fitted

_OWN_KEYS = {"event_id", "subject", "supersede", "body"}


class Lines:
    """Holds one unfinished line at most, and no more of it than a body can take.

    A line that brings no event id is named by `run_id` and its number, or else by its content.
    """

    def __init__(self, source: Source, run_id: str | None = None) -> None:
        self._source = source
        self._run_id = run_id
        self._number = 0
        self._unfinished = bytearray()
        self._warned_of: set[str] = set()

    @property
    def unfinished(self) -> bytes:
        return bytes(self._unfinished).removeprefix(BOM_UTF8).removesuffix(b"\r")

    def feed(self, chunk: bytes) -> list[Event]:
        *ends, rest = chunk.split(b"\n")
        finished = []
        for end in ends:
            self._keep(end)
            finished += self.finish()
        self._keep(rest)
        return finished

    def finish(self) -> list[Event]:
        """The event of the line in hand. A blank line has a number, but makes none."""
        line = self.unfinished
        self._unfinished.clear()
        self._number += 1
        return [self._event(line)] if line.strip() else []

    def _keep(self, part: bytes) -> None:
        if len(self._unfinished) <= limits.BODY_BYTES + len(BOM_UTF8 + b"\r"):
            self._unfinished += part

    def _event(self, line: bytes) -> Event:
        fields = _json_object(line) if len(line) <= limits.BODY_BYTES else {}
        event_id = self._identifier(fields, "event_id") or self._name(line)
        # Any other key would be lost, so then the whole line stays the body.
        if "body" in fields and fields.keys() <= _OWN_KEYS:
            body = fields["body"]
            with suppress(InvalidInput):
                line = body.encode() if type(body) is str else documents.as_json(body)
        return Event(
            event_id,
            scalar_text(fields.get("subject")) or self._source.subject or self._source.name,
            fitted(line, is_cut=False),
            self._identifier(fields, "supersede"),
        )

    def _name(self, line: bytes) -> str:
        if self._run_id:
            return f"{self._run_id}:{self._number}"
        # How much more of an overlong line was kept depends on how it arrived.
        return "line:" + blake2b(line[: limits.BODY_BYTES], digest_size=16).hexdigest()

    def _identifier(self, fields: dict[str, Any], key: str) -> str | None:
        if fields.get(key) is None:
            return None
        try:
            return check_identifier(scalar_text(fields[key]))
        except ValueError:
            # The line is still news. One warning a run will do: a poller prints it every time.
            if key not in self._warned_of:
                self._warned_of.add(key)
                source, line = self._source.name, self._number
                logs.warning(f"ignored a line's bad {key}", source=source, line=line)
            return None


def _json_object(line: bytes) -> dict[str, Any]:
    try:
        document = documents.parse(line) if line.rstrip().endswith(b"}") else None
    except InvalidInput:
        return {}
    return document if isinstance(document, dict) else {}
