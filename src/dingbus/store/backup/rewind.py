"""Keeping an export whole while the bus goes on changing.

An export holds the messages up to a cut, but reads each of them later. Some changes after the cut
make a new message: a successor's copy, a superseder, an alert. That one is not exported, so its
cause is taken back too, and the restored bus will do both again when it has reason to.
"""

from dataclasses import dataclass
from datetime import datetime

from dingbus.model.message import GONE, Fact
from dingbus.store.records import Record

_LINKS = ("superseded", "forwarded", "replayed-as")
_RAISE_ALERTS = ("expired", "unavailable", "stranded", "ignored")


@dataclass(frozen=True)
class Cut:
    started_at: datetime
    last_id: str  # Empty for a bus that never had a message.


def rewind(record: Record, cut: Cut) -> bool:
    """Change `record` in place. Says whether the message must go back into its queue."""
    message = record.message
    for fact in [fact for fact in record.history if _reaches_past(fact, cut)]:
        record.history.remove(fact)
        record.marks.pop(fact.what, None)
    seen = [fact.what for fact in record.history]
    is_reopened = message.state in GONE and message.state not in seen
    if is_reopened:
        is_early = message.appears_at and "appeared" not in seen
        waits_as = "scheduled" if is_early else "unread"
        message.state = "held" if record.marks.get("withheld") else waits_as
    if message.state != "unread":
        return False
    if message.delivery == "failed":
        failure = [fact for fact in record.history if fact.what == "failed"][-1:]
        if failure and failure[0].at >= cut.started_at:
            record.history.remove(failure[0])
            message.delivery = "attempted"
            return True
    return is_reopened and record.asks_for_ding and message.delivery in ("queued", "attempted")


def _reaches_past(fact: Fact, cut: Cut) -> bool:
    if fact.what in _LINKS:
        return fact.detail > cut.last_id
    return fact.what in _RAISE_ALERTS and fact.at >= cut.started_at
