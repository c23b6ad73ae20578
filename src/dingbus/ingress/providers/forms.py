"""The fields of a form, URL-encoded or multipart. Each function raises ValueError for a bad one."""

import binascii
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any
from urllib.parse import parse_qsl

from python_multipart.multipart import MultipartParser, parse_options_header

from dingbus.errors import InvalidInput
from dingbus.model import documents
from dingbus.model.text import decode

MOST_FIELDS = 1_000

_Fields = Sequence[tuple[str, Any]]
_TRANSFER_ENCODINGS: dict[bytes, Callable[[bytes], bytes]] = {
    b"base64": binascii.a2b_base64,
    b"quoted-printable": binascii.a2b_qp,
}


class Form(dict[str, Any]):
    """The last value of each field. Its sender may have meant one of the other readings."""

    def __init__(self, fields: _Fields, guesses: _Fields = ()) -> None:
        super().__init__(fields)
        self.other_readings = [each for each in (*fields, *guesses) if each[1] != self.get(each[0])]


class File(dict[str, Any]):
    """The name, type and size of an upload whose content is not read."""


def url_encoded(body: bytes) -> dict[str, Any]:
    if b"=" not in body:
        raise ValueError("it has no field")
    text = body.decode("utf-8-sig").strip("\r\n")  # It may have been saved as a file.
    fields = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=MOST_FIELDS)
    # `curl -d` also calls `level=error status=failed` a form.
    words = (word.partition("=") for word in re.split(r"[\s&;,]+", text, maxsplit=MOST_FIELDS))
    return Form(fields, [(name, value.strip("\"'")) for name, _, value in words if value])


def multipart(body: bytes, content_type: str) -> dict[str, Any]:
    if not (boundary := parse_options_header(content_type.encode())[1].get(b"boundary")):
        raise ValueError("it has no boundary")
    form = _Multipart()
    MultipartParser(
        boundary,
        {
            "on_part_begin": form.begin_part,
            "on_header_field": form.add,
            "on_header_value": form.add_to_value,
            "on_header_end": form.end_header,
            "on_part_data": form.add,
            "on_part_end": form.end_part,
            "on_end": form.end,
        },
    ).write(body)
    if not form.is_whole:
        raise ValueError("it is cut short")
    return Form(form.fields)


class _Multipart:
    """Gathers the pieces that the parser hands over."""

    def __init__(self) -> None:
        self.fields: list[tuple[str, Any]] = []
        self.is_whole = False
        self._parts = 0
        self._headers: dict[bytes, bytes] = {}
        self._piece, self._value = BytesIO(), BytesIO()

    def begin_part(self) -> None:
        self._parts += 1
        if self._parts > MOST_FIELDS:
            raise ValueError("it has too many parts")
        self._headers, self._piece = {}, BytesIO()

    def add(self, data: bytes, start: int, end: int) -> None:
        self._piece.write(data[start:end])

    def add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value.write(data[start:end])

    def end_header(self) -> None:
        self._headers[self._piece.getvalue().lower()] = self._value.getvalue()
        self._piece, self._value = BytesIO(), BytesIO()

    def end_part(self) -> None:
        options = parse_options_header(self._headers.get(b"content-disposition"))[1]
        media_type = parse_options_header(self._headers.get(b"content-type"))[0].lower()
        name, content = decode(options.get(b"name", b"")), self._piece.getvalue()
        encoding = self._headers.get(b"content-transfer-encoding", b"").strip().lower()
        if encoding in _TRANSFER_ENCODINGS:
            content = _TRANSFER_ENCODINGS[encoding](content)
        is_json = media_type.endswith((b"/json", b"+json"))
        if b"filename" in options:
            filename, kind = decode(options[b"filename"]), decode(media_type)
            value: Any = File(filename=filename, content_type=kind, size=len(content))
            with suppress(InvalidInput):  # A browser can label a part only by making it a file.
                if is_json and isinstance(document := documents.parse(content), dict):
                    value = value | document
        else:
            value = documents.parse(content) if is_json else content.decode()
        self.fields.append((name, value))

    def end(self) -> None:
        self.is_whole = True
