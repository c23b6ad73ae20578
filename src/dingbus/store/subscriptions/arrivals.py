"""Which version of the subscriptions an event met when it first came, by any ingress."""

from collections.abc import Sequence
from typing import NamedTuple

from dingbus.store.backend.steps import Steps, Word, operation, script

SECONDS_REMEMBERED = 30 * 86_400
_WORDS_IN_A_CALL = 1_000


class Arrival(NamedTuple):
    hash: str
    remembered: int | None  # The version that this ingress has for it.
    gate_keys: Sequence[bytes]  # Of its copies for the route's own recipients; as many for each.


class Noted(NamedTuple):
    now: int
    version: int
    first_versions: list[int]


@operation
def note(arrivals: Sequence[Arrival]) -> Steps[Noted]:
    """With no arrivals it only asks for the time and the current version."""
    receipts = len(arrivals[0].gate_keys) if arrivals else 0
    page, firsts = max(1, _WORDS_IN_A_CALL // (2 + receipts)), []
    for start in range(0, len(arrivals) or 1, page):
        words: list[Word] = []
        for event_hash, remembered, gate_keys in arrivals[start : start + page]:
            words += (event_hash, "" if remembered is None else remembered, *gate_keys)
        now, version, *found = yield from script(
            "subscriptions/arrive", SECONDS_REMEMBERED, receipts, *words
        )
        firsts += found
    return Noted(now, version, firsts)
