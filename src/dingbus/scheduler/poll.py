"""One run of a poller: each line that a recipient has not had is stored as it comes."""

from dataclasses import replace

from dingbus.model.envelope import ValidEnvelope
from dingbus.model.text import counted
from dingbus.runtime import signals
from dingbus.scheduler import runs
from dingbus.scheduler.events import Event, Output
from dingbus.scheduler.lease import HeldLease, Interrupted
from dingbus.scheduler.lines import Lines
from dingbus.store.gate import known
from dingbus.store.sources.state import Record

_MESSAGES_IN_A_RECORD = 20
# However often it fails, an inbox holds one unread failure, and that displaces no line.
_FAILURE_KEY = "dingbus:failed"


def poll(held: HeldLease, record: Record) -> Record:
    lines, news = Lines(held.source), _News(held)
    finished = runs.run(held, record.slot, on_output=lambda chunk: news.store(lines.feed(chunk)))
    record = runs.with_errors(record, finished)
    if finished.status == 0:
        news.store(lines.finish())
        return news.noted_in(record)
    # A line that was broken off would be named by half its content, and come again when whole.
    finished = replace(finished, output=lines.unfinished)
    failure = runs.failed(record, finished)
    event = replace(runs.event(held.source, failure, finished), supersede=_FAILURE_KEY)
    news.store_failure(event)
    return news.noted_in(failure)


class _News:
    """Stores what is new, and keeps no more of it than the history needs."""

    def __init__(self, held: HeldLease) -> None:
        self._held = held
        self._output = Output(held)
        # These have no receipt yet, and each run would add them to the spool again.
        self._in_spool = self._output.waiting()
        self._lines = self._new_lines = self._spooled = 0
        self._message_ids: list[str] = []
        self._refusal = ""

    def store(self, events: list[Event]) -> None:
        envelopes = [
            envelope
            for event in events
            for envelope in event.envelopes(self._held)
            if (envelope["recipient"].lower(), event.event_id) not in self._in_spool
        ]
        new = self._held.persist(lambda: known.new_among(self._held.store, envelopes))
        self._lines += len(events)
        self._new_lines += len({envelope["event_id"] for envelope in new})
        self._message_ids += self._submit(new)
        del self._message_ids[_MESSAGES_IN_A_RECORD:]

    def store_failure(self, event: Event) -> None:
        envelopes = event.envelopes(self._held)
        for envelope in envelopes:  # Or the next failure would replace it before it appeared.
            envelope["delay"] = None
        self._message_ids[:0] = self._submit(envelopes)

    def noted_in(self, record: Record) -> Record:
        record = replace(record, message_ids=self._message_ids[:_MESSAGES_IN_A_RECORD])
        if self._refusal:
            return replace(record, outcome="refused", detail=self._refusal)
        if not self._new_lines and record.outcome != "failed":
            record = replace(record, outcome="deduplicated" if self._lines else "empty")
        counts = f"{counted(self._lines, 'line')}, {self._new_lines:,} new" if self._lines else ""
        spooled = f"{self._spooled:,} spooled" if self._spooled else ""
        return replace(record, detail=runs.joined(record.detail, counts, spooled))

    def _submit(self, envelopes: list[ValidEnvelope]) -> list[str]:
        """The ids of the messages that it made."""
        result = self._output.submit(envelopes)
        if result.spooled and signals.is_stopping():
            raise Interrupted  # The next worker reads the rest, so it need not fill the spool.
        self._spooled += result.spooled
        if result.refusals:
            self._refusal = result.refusals[0].message
        return [each.message_id for each in result.receipts if each.outcome == "created"]
