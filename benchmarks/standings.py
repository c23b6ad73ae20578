"""The tables of the comparison with the peers."""

import statistics
from dataclasses import dataclass

from benchmarks.common import Figure, Sample, print_table, report

LABELS = {
    "dingbus": "dingbus",
    "celery": "Celery",
    "celery-batches": "Celery, batches",
    "celery-chunks": "Celery, chunks",
    "dramatiq": "Dramatiq",
    "huey": "Huey",
    "rq": "RQ",
    "jetstream": "NATS JetStream, no fsync",
    "xadd": "Bare XADD",
}
COLUMNS = {
    "single": "One at a time, events/s",
    "batch": "In batches, events/s",
    "p50": "Idle, median, ms",
    "p99": "Idle, 99th percentile, ms",
}
# Those on the same Redis, and so with the same fsyncs.
PEERS = {"celery", "celery-batches", "celery-chunks", "dramatiq", "huey", "rq"}
RATES = ("single", "batch")

# Work, column, the rivals, and the target under `appendfsync always`.
_COMPARISONS = [
    ("One at a time", "single", PEERS, {"at_least": 2}),
    ("In batches, against no handler", "batch", {"xadd"}, {"at_least": 0.5}),
    ("In batches, peers with one message per event", "batch",
     PEERS - {"celery-chunks"}, {"at_least": 15}),
    ("In batches, any peer", "batch", PEERS, {}),
    ("Idle, median", "p50", PEERS, {"at_most": 1}),
    ("Idle, 99th percentile", "p99", PEERS, {"at_most": 1}),
]  # fmt: skip


@dataclass
class Percentile(Sample):
    """Taken over the events of all rounds together, since one round has too few in its tail."""

    overall: float
    events: int

    @property
    def median(self):
        return self.overall

    @classmethod
    def of(cls, rounds, percent):
        def cut(latencies):
            return statistics.quantiles(latencies, n=100, method="inclusive")[percent - 1]

        together = [latency for each in rounds for latency in each]
        return cls([cut(each) for each in rounds], cut(together), len(together))


def summarise(results):
    """From `{scenario: {system: rounds}}` to `{column: {system: Sample}}`."""
    summary = {
        column: {name: Sample(rates) for name, rates in results[column].items()} for column in RATES
    }
    for percent in (50, 99):
        summary[f"p{percent}"] = {
            name: Percentile.of(rounds, percent) for name, rounds in results["latency"].items()
        }
    return summary


def show(fsync, summary):
    rows = [
        [
            label,
            *(str(summary[column].get(name, "")) for column in COLUMNS),
            f"{summary['p50'][name].events:,}" if name in summary["p50"] else "",
        ]
        for name, label in LABELS.items()
        if any(name in samples for samples in summary.values())
    ]
    header = ["System", *COLUMNS.values(), "Idle events"]
    print_table(f"To the handler, `appendfsync {fsync}`", header, rows)
    if figures := list(_against_best(summary, has_targets=fsync == "always")):
        report(f"Against the best peer, `appendfsync {fsync}`", figures)


def _against_best(summary, *, has_targets):
    for work, column, rivals, target in _COMPARISONS:
        samples = summary[column]
        medians = {name: samples[name].median for name in rivals & samples.keys()}
        if "dingbus" in samples and medians:
            choose, unit = (max, "events/s") if column in RATES else (min, "ms")
            best = choose(medians, key=medians.get)
            limits = target if has_targets else {}
            yield Figure(work, unit, samples["dingbus"], samples[best], LABELS[best], **limits)
