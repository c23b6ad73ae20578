"""The rule by which an expectation is judged. It asks what came in a window, and does no I/O."""

from pydantic import ValidationError

from dingbus.model.expectation import Declared, Expectation
from dingbus.model.times import from_millis
from dingbus.store import keys
from dingbus.store.expectations import texts
from dingbus.store.expectations.state import Lapse, Sighting, State

_MOST_DEADLINES_CAUGHT_UP = 100
# Looking again at what is overdue takes about a hundredth of the time, however much there is.
_LEAST_GAP, _GAP_PER_EXPECTATION, _GAP_PER_MESSAGE = 1000, 10, 2
RETRY_MILLIS = 5000


def armed(declared: Declared, now: int) -> State:
    return State(since=now, slot=declared.schedule.next(now))


class Watch:
    """One look at one expectation: `hear` the answer to its `question` until it `is_settled`."""

    def __init__(self, declared: Declared, stored_state: bytes, now: int) -> None:
        self.declared, self.now = declared, now
        self.is_settled = False
        self.fault: str | None = None
        self._schedule, self._grace = declared.schedule, round(declared.grace * 1000)
        self._seen = 0
        try:
            self.state = State.model_validate_json(stored_state)
        except ValidationError:  # It is lost, or some client wrote over it.
            self.state = armed(declared, now)
        self._allow_for_the_clock()
        self._skip_deadlines()

    @property
    def deadline(self) -> int:
        return self.state.slot + self._grace

    def question(self) -> tuple[str | int, ...]:
        """The arguments of search.lua."""
        declared, state = self.declared, self.state
        start = state.lapse.start if state.lapse else state.since
        cursor = state.search.cursor if state.search else None
        return (
            declared.recipient.lower(), declared.source, start, min(self.deadline, self.now + 1),
            keys.STAGES[declared.reach], cursor or "",
        )  # fmt: skip

    def hear(self, found: Sighting) -> None:
        state = self.state
        if found.fault:
            self.fault, self.is_settled = found.fault, True
            return
        found, state.search = _further(state.search, found), None
        is_met = found.stage >= keys.STAGES[self.declared.reach]
        if is_met:
            state.met_at = found.at
        if not state.lapse and self.now < self.deadline:
            self.is_settled = True  # It was only a glance: nothing is owed yet.
        elif found.cursor and not is_met:
            state.search = found
        elif state.lapse:
            self._end_or_continue(state.lapse, found, is_met=is_met)
        elif is_met:
            state.since, state.slot = self.deadline, self._schedule.next(state.slot)
        else:
            self._begin_lapse(found)

    def next_look(self, expectations_in_all: int) -> int:
        if self.fault or self.state.owed:
            return self.now + RETRY_MILLIS
        if not self.is_settled:
            return self.now
        gap = keys.LONGEST_GAP_BETWEEN_LOOKS
        if self.state.lapse:
            shared = max(_LEAST_GAP, _GAP_PER_EXPECTATION * expectations_in_all)
            gap = min(gap, shared + _GAP_PER_MESSAGE * self._seen)
        return min(self.now + gap, self.deadline)

    def report(self) -> Expectation:
        lapse, met_at = self.state.lapse, self.state.met_at
        return Expectation(
            **dict(self.declared),
            state="overdue" if lapse else "met" if met_at else "waiting",
            next_deadline=from_millis(self.deadline),
            last_met=from_millis(met_at) if met_at else None,
            overdue_since=from_millis(lapse.deadline) if lapse else None,
            stopped=lapse.stopped if lapse else None,
            message_id=lapse.message_id if lapse else None,
        )

    def _begin_lapse(self, found: Sighting) -> None:
        self.state.lapse = lapse = Lapse(
            deadline=self.deadline,
            start=self.state.since,
            stopped=texts.stop_of(found, self.declared.reach),
            message_id=found.message_id,
        )
        self.state.owed.append(texts.overdue(self.declared, lapse, found, self.now))
        self._skip_deadlines()

    def _end_or_continue(self, lapse: Lapse, found: Sighting, *, is_met: bool) -> None:
        self.is_settled, self._seen = True, found.seen
        if is_met:
            self.state.lapse = None
            self.state.owed.append(texts.recovered(self.declared, lapse, found, self.now))
        else:
            lapse.stopped = texts.stop_of(found, self.declared.reach)
            lapse.message_id = found.message_id

    def _skip_deadlines(self) -> None:
        """One that is overdue has had its alert, so only its last deadline still matters."""
        state = self.state
        if self.now < self.deadline:
            return
        most = 1 if state.lapse else _MOST_DEADLINES_CAUGHT_UP
        passed = self._schedule.newest(state.slot - 1, self.now - self._grace, most + 1)
        if len(passed) > most:
            state.since, state.slot = passed[0] + self._grace, passed[1]
            state.search = state.search if state.lapse else None
        if state.lapse:
            state.lapse.start, state.since = state.since, self.deadline
            state.slot = self._schedule.next(state.slot)

    def _allow_for_the_clock(self) -> None:
        """A window begins in the future only if the clock went back. A short way is waited out."""
        state, schedule = self.state, self._schedule
        if state.since > self.now and state.since > schedule.next(schedule.next(self.now)):
            state.since, state.slot = self.now, schedule.next(self.now)
            state.met_at = state.search = None
            if state.lapse:
                state.lapse.start = state.lapse.deadline = self.now


def _further(earlier: Sighting | None, later: Sighting) -> Sighting:
    if not earlier:
        return later
    best = earlier if earlier.stage >= later.stage else later
    return best.model_copy(update={"seen": earlier.seen + later.seen, "cursor": later.cursor})
