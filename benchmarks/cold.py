"""The first DING after a quiet minute, when the delivery job has ended and RQ must start it."""

import os
import time
from contextlib import ExitStack

from rq import Worker

from benchmarks.common import Figure, Sample, parser, progress, report, scratch_server, scratch_user
from benchmarks.systems import URL_VARIABLE
from benchmarks.systems.base import Peer
from benchmarks.systems.dingbus import CALL, Dingbus
from benchmarks.trial import Trial
from harness import until

# A job ends after a minute with no work. Each host gives one sample for that one wait.
HOSTS = 20


def no_job_runs(client):
    return {worker.get_state() for worker in Worker.all(client)} == {"idle"}


def main():
    hosts = 2 if parser(__doc__).parse_args().quick else HOSTS
    with scratch_server() as server, ExitStack() as stack:
        os.environ[URL_VARIABLE] = server.url
        huey = Trial(Peer("huey", server), stack.enter_context(scratch_user(server)))
        trials = []
        for host in (f"host-{number}" for number in range(hosts)):
            own = stack.enter_context(scratch_user(server, DINGBUS_HOST=host))
            trials.append(Trial(Dingbus(server, [host], concurrency=1, call=CALL, host=host), own))
        progress("waiting a minute for the delivery jobs to end")
        until(lambda: no_job_runs(server.client), timeout=120, pause=1)
        cold, peer = Sample([]), Sample([])
        for trial in trials:
            cold.values.append(trial.latency())
            time.sleep(0.1)  # For the job that has just started to settle.
            peer.values += huey.latencies(0)[-1:]
    figures = [
        Figure(f"Median of {hosts}", "ms", cold, peer, "Huey", at_most=1.5),
        Figure("Slowest", "ms", max(cold.values), max(peer.values), "Huey", at_most=1.5),
    ]
    report("The first DING after a quiet minute, `appendfsync always`", figures)


if __name__ == "__main__":
    main()
