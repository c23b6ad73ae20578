"""The usual handler, in a worker whose job ends at once, so that no sample waits a minute."""

from unittest import mock

from benchmarks.ledger import see_message
from dingbus.workers import delivery

__all__ = ["see_message"]

# Unlike an assignment, this fails if the names change.
mock.patch.multiple(delivery, _LINGER_SECONDS=0.01, _LONGEST_DOORBELL_WAIT=0.01).start()
