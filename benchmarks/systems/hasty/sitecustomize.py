"""On a worker's PYTHONPATH, this ends its job at once, so that no sample waits a minute."""

import sys

if sys.orig_argv[-1] == "dingbus.workers":
    from unittest import mock

    from dingbus.workers import loop

    # Unlike an assignment, this fails if the names change.
    mock.patch.multiple(loop, _LINGER_SECONDS=0.01, _LONGEST_DOORBELL_WAIT=0.01).start()
