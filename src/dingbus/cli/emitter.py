"""The way from `emit` to the gate."""

from collections.abc import Iterable, Sequence

from dingbus import settings
from dingbus.cli.render import output
from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.message import Receipt
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.submitter import Policy, Submitter
from dingbus.store.backend.store import Store
from dingbus.store.inbox import waits


class Emitter:
    def __init__(self, *, may_spool: bool) -> None:
        self._store, self._policy = Store.open(), Policy(spools=may_spool)
        self._submitter = Submitter(settings.home(), warn=output.warn)

    def accept_all(self, envelopes: list[ValidEnvelope]) -> Sequence[Receipt | Spooled]:
        return self._submitter.submit_all(self._store, envelopes, self._policy)

    def accept_each(self, items: list[ValidEnvelope | DingbusError]) -> Sequence[Outcome]:
        """An outcome for each item; a refusal among the items is its own."""
        entries = [(item, self._policy) for item in items if isinstance(item, dict)]
        try:
            outcomes = iter(self._submitter.submit(self._store, entries))
        except DingbusError as refusal:
            outcomes = iter([refusal] * len(entries))
        return [next(outcomes) if isinstance(item, dict) else item for item in items]

    def peek(self, envelopes: list[ValidEnvelope]) -> Sequence[Receipt | Spooled | None]:
        return self._submitter.peek(self._store, envelopes, self._policy)

    def wait_for_dings(self, outcomes: Iterable[Outcome], seconds: float | None) -> None:
        if seconds is not None and (stored := [o for o in outcomes if isinstance(o, Receipt)]):
            waits.wait_for_dings(self._store, stored, seconds)


def show(receipt: Receipt | Spooled, *, as_json: bool) -> None:
    if isinstance(receipt, Receipt):
        output.receipt(receipt, as_json=as_json)
        return
    text = f"spooled {receipt.event_id} for {receipt.recipient}"
    output.report(receipt.to_json(), text, as_json=as_json)
    if not as_json:
        output.warn(receipt.reason)
