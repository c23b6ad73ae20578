"""dingbus against Celery, Dramatiq, Huey, RQ and JetStream, from the producer to the handler."""

import gc
import os
from collections import defaultdict
from functools import partial

from benchmarks import floor, standings
from benchmarks.common import parser, progress, scratch_server, scratch_user, turns
from benchmarks.systems import URL_VARIABLE, jetstream
from benchmarks.systems.base import Peer
from benchmarks.systems.dingbus import Dingbus
from benchmarks.trial import Trial, count_for
from harness import ROOT

SCENARIOS = ("single", "batch", "latency")
FSYNCS = ("always", "everysec")
# Batching only delays a lone event, so the systems that batch sit those scenarios out.
SYSTEMS = {
    "dingbus": (Dingbus, SCENARIOS),
    "celery": (partial(Peer, "celery"), SCENARIOS),
    "celery-batches": (partial(Peer, "celery_batches"), ["single", "batch"]),
    "celery-chunks": (partial(Peer, "celery_chunks"), ["batch"]),
    "dramatiq": (partial(Peer, "dramatiq"), SCENARIOS),
    "huey": (partial(Peer, "huey"), SCENARIOS),
    "rq": (partial(Peer, "rq"), SCENARIOS),
    "jetstream": (jetstream.JetStream, SCENARIOS),
    "xadd": (None, ["single", "batch"]),
}
PLOT = ROOT / "docs" / "performance.png"


class Contest:
    """`results[fsync][scenario][system]` has, for each round, a rate or a list of latencies."""

    def __init__(self, server, fsyncs, scenarios, seconds):
        self.results = {fsync: defaultdict(lambda: defaultdict(list)) for fsync in fsyncs}
        self._server = server
        self._scenarios = scenarios
        self._seconds = seconds
        self._counts = {}

    def take_turn(self, name):
        """The server is emptied, and no other system's workers exist meanwhile."""
        make, entered = SYSTEMS[name]
        scenarios = [each for each in self._scenarios if each in entered]
        if not scenarios:
            return
        self._server.client.flushall()
        with scratch_user(self._server) as user:
            trial = make and Trial(make(self._server), user)
            # No producer should pay for collecting the other systems' modules.
            gc.collect()
            gc.freeze()
            for fsync, results in self.results.items():
                self._server.client.config_set("appendfsync", fsync)
                for scenario in scenarios:
                    results[scenario][name].append(self._measure(trial, name, scenario, fsync))
            if trial:
                trial.system.close()

    def _measure(self, trial, name, scenario, fsync):
        if trial is None:
            add = floor.single if scenario == "single" else floor.pipelined
            return add(self._server.client, self._seconds / 2)
        if scenario == "latency":
            return trial.latencies(1.5 * self._seconds)
        measure = trial.one_at_a_time if scenario == "single" else trial.in_batches
        if (key := (name, scenario, fsync)) not in self._counts:
            self._counts[key] = count_for(self._seconds, measure)
        return measure(self._counts[key])


def arguments():
    flags = parser(__doc__)
    flags.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    flags.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    flags.add_argument("--fsync", nargs="+", choices=FSYNCS, default=FSYNCS)
    flags.add_argument("--rounds", type=int, default=5)
    flags.add_argument("--seconds", type=float, default=1, help="the length of one measurement")
    flags.add_argument("--plot", nargs="?", const=PLOT, help="draw docs/performance.png, or this")
    if flags.parse_args().quick:
        flags.set_defaults(rounds=1, seconds=0.1)
    return flags.parse_args()


def main():
    chosen = arguments()
    if "jetstream" in chosen.systems and not jetstream.SERVER:
        print("NATS JetStream was skipped: nats-server is not installed.\n")
        chosen.systems.remove("jetstream")
    with scratch_server() as server:
        os.environ[URL_VARIABLE] = server.url
        contest = Contest(server, chosen.fsync, chosen.scenarios, chosen.seconds)
        for index, name in enumerate(turns(chosen.systems, chosen.rounds)):
            progress(f"round {index // len(chosen.systems) + 1} of {chosen.rounds}: {name}")
            contest.take_turn(name)
    summaries = {fsync: standings.summarise(each) for fsync, each in contest.results.items()}
    for fsync, summary in summaries.items():
        standings.show(fsync, summary)
    if chosen.plot:
        from benchmarks import plot

        plot.draw(summaries, chosen.plot)


if __name__ == "__main__":
    main()
