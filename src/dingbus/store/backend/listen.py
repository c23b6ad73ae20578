"""Answering a `Listen` from the streams that lua/signals.lua writes."""

import math
import time
from typing import NamedTuple

from dingbus.store import keys
from dingbus.store.backend.steps import Listen, Steps, command


class Signals(NamedTuple):
    last: bytes
    topics: list[bytes]

    def concern(self, topic: bytes) -> bool:
        """After as many as a stream keeps, some may have been missed."""
        return topic in self.topics or len(self.topics) >= keys.SIGNALS_KEPT


def read(stream: bytes, after: bytes, seconds: float = 0) -> Steps[Signals]:
    block = ("BLOCK", math.ceil(seconds * 1000)) if seconds > 0 else ()
    reply = yield from command("XREAD", *block, "STREAMS", stream, after)
    if not reply:
        return Signals(after, [])
    # Protocol 3 answers with a map, which arrives flattened.
    entries = reply[1] if isinstance(reply[0], bytes) else reply[0][1]
    return Signals(entries[-1][0], [fields[1] for _, fields in entries])


def alone(request: Listen, longest_block: float) -> Steps[bool]:
    """On a connection of its own. No block outlasts the time in which Redis has to answer."""
    deadline, after = time.monotonic() + request.seconds, request.after
    while (left := deadline - time.monotonic()) > 0:
        signals = yield from read(request.stream, after, min(left, longest_block))
        if signals.concern(request.topic):
            return True
        after = signals.last
    return False
