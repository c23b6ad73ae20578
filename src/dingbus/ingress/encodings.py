"""`Content-Encoding`: a packed body, unpacked within the size limit."""

import zlib

from dingbus.errors import InvalidInput
from dingbus.model import limits
from dingbus.model.envelope import body_too_large

ACCEPTED = "gzip, deflate"
DAMAGED = "damaged_encoding"

_KNOWN = {"gzip", "x-gzip", "deflate"}
_MOST_LAYERS = 2
_MOST_STREAMS = 32  # Packed files may be joined end to end.
_NOT_PACKED = ("", "identity", "utf-8", "utf8")  # Some providers take the header for the charset's.


def layers(headers: dict[str, str]) -> list[str]:
    """The encodings, outermost first."""
    named = (each.strip() for each in headers.get("content-encoding", "").lower().split(","))
    return [each for each in named if each not in _NOT_PACKED][::-1]


def unpack(body: bytes, encodings: list[str]) -> bytes:
    if len(encodings) > _MOST_LAYERS or not _KNOWN.issuperset(encodings):
        raise InvalidInput(
            "unknown_encoding",
            f"This Content-Encoding cannot be unpacked. Use one of {ACCEPTED}, or none.",
        )
    for encoding in encodings:
        try:
            body = _inflate(body, _window_bits(body, encoding))
        except zlib.error:
            raise InvalidInput(
                DAMAGED, f"The body is not whole {encoding} data, as its Content-Encoding says."
            ) from None
    return body


def _window_bits(body: bytes, encoding: str) -> int:
    """How zlib is told which wrapper to expect."""
    if encoding != "deflate":
        return zlib.MAX_WBITS + 16
    # The standard asks for zlib's own, and many providers leave it out.
    header = int.from_bytes(body[:2])
    is_wrapped = header >> 8 & 0x0F == zlib.DEFLATED and header % 31 == 0
    return zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS


def _inflate(packed: bytes, window_bits: int) -> bytes:
    unpacked = b""
    for _ in range(_MOST_STREAMS):
        if not packed:
            break
        stream = zlib.decompressobj(window_bits)
        unpacked += stream.decompress(packed, limits.BODY_BYTES + 1 - len(unpacked))
        if len(unpacked) > limits.BODY_BYTES:
            raise body_too_large()
        if not stream.eof:
            raise zlib.error("cut short")
        packed = stream.unused_data
    if packed:
        raise zlib.error("too many streams")
    return unpacked
