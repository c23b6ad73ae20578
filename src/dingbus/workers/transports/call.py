"""A Python function, called in a lasting process (`workers/handlers/`)."""

import os
import time
from collections.abc import Sequence
from functools import partial

from dingbus.model.message import Message
from dingbus.model.recipient import Recipient
from dingbus.store.backend.store import Store
from dingbus.store.delivery.delivery import secret_variables
from dingbus.workers.ding import Ding, worded
from dingbus.workers.handlers.channel import Batch, row_of
from dingbus.workers.handlers.pool import Pool
from dingbus.workers.handlers.process import OnSlow, Outcome

# If a short --timeout covered the import, a slow one would be killed at every attempt.
_LEAST_SECONDS_TO_LOAD = 30

processes = Pool()


def deliver(ding: Ding) -> None:
    messages = ding.oldest if ding.recipient.coalesced else [ding.message]
    if error := deliver_batch(ding.store, ding.recipient, messages, start_by=0).error:
        raise error


def deliver_batch(
    store: Store,
    recipient: Recipient,
    messages: Sequence[Message],
    start_by: float,
    on_slow: OnSlow | None = None,
) -> Outcome:
    """Call for each message until one fails or `start_by` has passed, in one round trip."""
    batch = Batch(
        list(map(row_of, messages)), recipient.coalesced, start_by, recipient.auto_archive
    )
    loaded_by = time.monotonic() + max(recipient.timeout, _LEAST_SECONDS_TO_LOAD)
    try:
        with processes.borrow(
            str(recipient.call), loaded_by, partial(_secret_urls, store)
        ) as process:
            deadline = max(time.monotonic(), start_by) + recipient.timeout
            return process.call(batch, deadline, on_slow)
    except Exception as error:  # No process was to be had.
        return Outcome([], worded(error))


def _secret_urls(store: Store) -> list[str]:
    """The variables of `--notify-env`. Functions have always had the other secrets."""
    return [name for name in secret_variables(store) if "://" in os.environ.get(name, "")]
