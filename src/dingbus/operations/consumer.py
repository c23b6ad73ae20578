"""`consume`: one message at a time, held for as long as the caller works on it."""

import math
import time
from contextlib import suppress
from typing import Any

from dingbus import logs
from dingbus.errors import DingbusError, Refused, TryAgain
from dingbus.model.message import Message
from dingbus.model.times import Duration, from_millis, parse_wait
from dingbus.model.validation import checked
from dingbus.operations import leases
from dingbus.store.backend.steps import Steps
from dingbus.store.inbox import notices

_LONGEST_REST_SECONDS = 300
_MOST_RESTING = 1_000
_BEFORE_ANY_MESSAGE = from_millis(1)


class Consumer:
    """One loop over an inbox. Its caller supplies the thread or the task that calls `renew`."""

    def __init__(self, name: str, lease: Duration, wait: Duration | None) -> None:
        self._name = name
        self._lease = checked("lease", leases.parse_lease, lease)
        self._wait = math.inf if wait is None else checked("wait", parse_wait, wait)
        self.seconds_between_renewals = min(self._lease / 3, 20)
        self._invocation = ""
        self.held: Message | None = None
        # For each message that it left unfinished: how long it passes over it, and until when.
        # It is the oldest, and would otherwise keep all the others waiting.
        self._rests: dict[str, tuple[float, float]] = {}
        self._was_repeat = False

    def take(self) -> Steps[Message | None]:
        """None when nothing has come for as long as it was to wait."""
        self._invocation, deadline = leases.new_invocation(), time.monotonic() + self._wait
        # If the caller is slow, some rest is always over. So every other turn is for a new one.
        if self._was_repeat:
            yield from self._take(passing_over=list(self._rests))
        while not self.held:
            now = time.monotonic()
            resting = {key: end for key, (_, end) in self._rests.items() if end > now}
            end = min([deadline, *resting.values()])
            yield from self._take(wait=max(end - now, 0), passing_over=list(resting))
            if end == deadline:
                break
        self._was_repeat = bool(self.held and self.held.id in self._rests)
        return self.held

    def renew(self) -> Steps[None]:
        # Refused once it is finished. If Redis is away, the next try may still be in time.
        if held := self.held:
            with suppress(DingbusError):
                yield from leases.extend.steps(held.id, self._lease, invocation=self._invocation)

    def let_go(self) -> Steps[None]:
        """Release what it holds, unless that is finished. It may be interrupted and run again."""
        try:
            # The script of a `take` that was interrupted may have run.
            if self._invocation and not self.held:
                yield from self._take(started_at=_BEFORE_ANY_MESSAGE)
            if held := self.held:
                self._rest(held.id)
                yield from leases.release.steps(held.id, invocation=self._invocation)
        except Refused:
            self._rests.pop(self.held.id if self.held else "", None)
        except TryAgain as error:
            logs.warning(f"A message may stay taken until its lease runs out. {error}")
        self._invocation, self.held = "", None

    def _take(self, **terms: Any) -> Steps[None]:
        found = yield from notices.take.steps(
            self._name, self._invocation, limit=1, max_chars=notices.UNCUT, lease=self._lease,
            may_repeat=False, **terms,
        )  # fmt: skip
        self.held = found[0] if found else None

    def _rest(self, message_id: str) -> None:
        rest = min(2 * self._rests.pop(message_id, (0.5, 0))[0], _LONGEST_REST_SECONDS)
        self._rests[message_id] = rest, time.monotonic() + rest
        if len(self._rests) > _MOST_RESTING:
            del self._rests[next(iter(self._rests))]
