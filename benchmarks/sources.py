"""Recurring sources: how soon a slot's event is in the inbox, and what idle sources cost."""

import statistics
import time
from datetime import datetime

import psutil

from benchmarks.common import Figure, parser, progress, report, scratch_bus
from dingbus import Bus
from harness import until

FIRING = 10


def share_of_a_core(pids, seconds):
    """The percentage that these processes and their children use over that long."""
    roots = list(map(psutil.Process, pids))
    processes = [each for root in roots for each in (root, *root.children(recursive=True))]

    def used():
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before = used()
    time.sleep(seconds)
    return 100 * (used() - before) / seconds


def delays(bus, seconds):
    """Seconds from each slot to its message, for sources that all run a command every second."""
    for index in range(FIRING):
        # With `all`, a slot that starts late is measured and not skipped.
        bus.add_source(f"busy-{index}", to="ops", every="1s", catch_up="all", command="echo ok")
    until(lambda: time.sleep(1) or len(bus.ls("ops")) >= FIRING * seconds, timeout=seconds + 60)
    return [
        (each.created_at - datetime.fromisoformat(each.event_id)).total_seconds()
        for each in bus.ls("ops")
    ]


def main():
    is_quick = parser(__doc__).parse_args().quick
    idle, idle_seconds, firing_seconds = (20, 1, 2) if is_quick else (1_000, 15, 30)
    with scratch_bus() as (server, user), Bus(server.url) as bus:
        bus.add_recipient("ops")
        for index in range(idle):
            bus.add_source(f"idle-{index}", to="ops", cron=f"{index % 60} 6 29 2 *", command="true")
        up = user.start("up")
        until(lambda: all(word in up.log.read_text() for word in ("ready", "role=sources")))
        time.sleep(2)  # Start-up is not the idle cost.
        progress(f"{idle:,} idle sources")
        share = share_of_a_core([up.pid, server.process.pid], idle_seconds)
        progress(f"{FIRING} more that fire every second")
        measured = delays(bus, firing_seconds)
    slots = f"{len(measured)} slots, {FIRING} at once"
    slowest = statistics.quantiles(measured, n=100, method="inclusive")[98]
    report(
        "Recurring sources",
        [
            Figure(f"Slot to inbox, median ({slots})", "s", statistics.median(measured)),
            Figure("Slot to inbox, 99th percentile", "s", slowest, at_most=1.5),
            Figure(
                f"{idle:,} idle sources: all of `up`, and Redis", "% of a core", share, at_most=5
            ),
        ],
    )


if __name__ == "__main__":
    main()
