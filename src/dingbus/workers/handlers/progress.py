"""The pipe on which a handler's process notes each call of a batch that has returned.

It tells the worker which call is slow, or ended the process, and what the earlier ones returned.
Writing to it does not wake the worker, which reads it afterwards.
"""

import os
import select

_LENGTH_BYTES = 2
# Up to this size, a write to a pipe is whole or nothing.
_LONGEST_OUTPUT = select.PIPE_BUF - _LENGTH_BYTES


def note(pipe: int, output: bytes) -> bool:
    """False if there is no room for it."""
    if len(output) > _LONGEST_OUTPUT:
        return False
    try:
        os.write(pipe, len(output).to_bytes(_LENGTH_BYTES) + output)
    except BlockingIOError:
        return False
    return True


def outputs_in(notes: bytes) -> list[bytes]:
    if not notes.strip(b"\0"):
        return [b""] * (len(notes) // _LENGTH_BYTES)
    outputs, end = [], 0
    while end < len(notes):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(notes[end:start])
        outputs.append(notes[start:end])
    return outputs
