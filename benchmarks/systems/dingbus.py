"""dingbus as it is installed: `Bus` in the producer, and `dingbus worker`."""

from itertools import cycle

from benchmarks.common import BODY
from benchmarks.ledger import event_id
from benchmarks.systems.base import System
from benchmarks.trial import BATCH
from dingbus import Bus, Receipt

RECIPIENT = "dev3.janitor"
SOURCE = "github:acme-widgets"
SUBJECT = "Pull request 1347 opened"
CALL = "benchmarks.ledger:see_message"


class Dingbus(System):
    """Its events go to its recipients in turn. `options` are those of `recipient add`."""

    def __init__(self, server, recipients=(RECIPIENT,), *, concurrency=2, **options):
        self.bus = Bus(server.url)
        self._client = server.client
        self._concurrency = concurrency
        self.add(recipients, **(options or {"call": CALL}))
        self.address(recipients)

    def add(self, recipients, **options):
        for name in recipients:
            self.bus.add_recipient(name, max_unread=10**9, **options)

    def address(self, recipients):
        self._recipients = cycle(recipients)

    def start(self, user):
        # The last `--concurrency` counts.
        user.start_worker("--concurrency", self._concurrency)

    def send(self, event_id):
        receipt = self.bus.emit(
            next(self._recipients), BODY, source=SOURCE, event_id=event_id, subject=SUBJECT
        )
        assert receipt.outcome == "created", receipt

    def send_many(self, event_ids):
        receipts = self.bus.emit_many(
            {
                "recipient": next(self._recipients),
                "source": SOURCE,
                "event_id": event_id,
                "subject": SUBJECT,
                "body": BODY,
            }
            for event_id in event_ids
        )
        for receipt in receipts:
            assert isinstance(receipt, Receipt) and receipt.outcome == "created", receipt
        return receipts

    def store(self, numbers):
        """Emit these events as fast as may be, and yield their receipts."""
        for offset in range(0, len(numbers), BATCH):
            yield from self.send_many(map(event_id, numbers[offset : offset + BATCH]))
