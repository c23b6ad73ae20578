"""The first DING after a quiet minute, against the first task of a Huey that was as quiet."""

import os
import time
from contextlib import ExitStack

from benchmarks.common import Figure, Sample, parser, progress, report, scratch_server, scratch_user
from benchmarks.systems import URL_VARIABLE
from benchmarks.systems.base import Peer
from benchmarks.systems.dingbus import CALL, Dingbus
from benchmarks.trial import Trial

# Each host, and each of Huey's queues, gives one sample for one wait.
HOSTS, WAITS, QUIET_SECONDS = 10, 3, 65


def main():
    quick = parser(__doc__).parse_args().quick
    hosts, waits, seconds = (2, 1, 1) if quick else (HOSTS, WAITS, QUIET_SECONDS)
    ours, theirs, trials = Sample([]), Sample([]), []
    with scratch_server() as server, ExitStack() as stack:
        os.environ[URL_VARIABLE] = server.url
        from benchmarks.systems import huey

        for host in (f"host-{number}" for number in range(hosts)):
            dingbus = Dingbus(server, [host], concurrency=1, call=CALL, host=host)
            user = stack.enter_context(scratch_user(server, DINGBUS_HOST=host))
            trials.append((Trial(dingbus, user), ours))
            peer = Peer(huey.own_queue(host), server, seen=f"seen:{host}")
            trials.append((Trial(peer, stack.enter_context(scratch_user(server))), theirs))
        for wait in range(waits):
            progress(f"quiet minute {wait + 1} of {waits}")
            time.sleep(seconds)
            for trial, sample in trials[:: -1 if wait % 2 else 1]:
                sample.values.append(trial.latency())
                time.sleep(0.1)
    figures = [
        Figure(f"Median of {hosts * waits}", "ms", ours, theirs, "Huey", at_most=1),
        Figure("Slowest", "ms", max(ours.values), max(theirs.values), "Huey"),
    ]
    report("The first DING after a quiet minute, `appendfsync always`", figures)


if __name__ == "__main__":
    main()
