"""What trouble costs: a killed worker, handlers that hang, and the largest bodies."""

import os
import random
import time

import psutil

from benchmarks.common import Figure, Sample, parser, report, scratch_bus
from dingbus import Bus
from harness import json_lines, kill_tree, until

HANDLERS = """
import json, os, time

def note(message):
    with open("seen", "a") as seen:
        print(json.dumps({"pid": os.getpid(), "at": time.monotonic()}), file=seen)
    if message.subject == "hang" and message.attempts == 1:
        time.sleep(3600)
"""
HUNG = 130
LARGE, LARGE_BYTES = 8, 25 * 2**20


def prepare(server, user, names, **options):
    (user.folder / "handlers.py").write_text(HANDLERS)
    bus = Bus(server.url)
    for name in names:
        bus.add_recipient(name, timeout="1h", **(options or {"call": "handlers:note"}))
    return bus, lambda: json_lines(user.folder / "seen")


def seconds_to_resume():
    """From the kill of a whole worker to the call in another, which was idle and has no job."""
    with scratch_bus() as (server, user):
        bus, seen = prepare(server, user, ["ann"])
        doomed = user.start_worker()
        bus.emit("ann", source="ci", event_id="1", subject="hang")
        until(seen)
        user.start_worker()
        time.sleep(random.random())  # Anywhere between two renewals.
        kill_tree(doomed.pid)
        killed_at = time.monotonic()
        return until(lambda: seen()[1:])[0]["at"] - killed_at


def seconds_behind_hung(count):
    """A healthy recipient's wait when it is due right behind them, and once they all hang."""
    with scratch_bus() as (server, user):
        hung = [f"hung-{number}" for number in range(count)]
        bus, seen = prepare(server, user, [*hung, "well"])
        user.start_worker()

        def healthy_wait(event_id):
            start = time.monotonic()
            assert bus.emit("well", source="ci", event_id=event_id, wait=60).delivery == "delivered"
            return time.monotonic() - start

        healthy_wait("warm")
        hang = {"source": "ci", "event_id": "1", "subject": "hang"}
        bus.emit_many({"recipient": name, **hang} for name in hung)
        behind = healthy_wait("behind")
        until(lambda: len(seen()) == count + 2)
        return behind, healthy_wait("later")


def peak_megabytes(size, **transport):
    """All of a worker's processes together, counting shared pages once."""
    with scratch_bus() as (server, user):
        names = [f"large-{number}" for number in range(LARGE)]
        bus, _ = prepare(server, user, names, **transport)
        for name in names:
            bus.emit(name, os.urandom(size), source="ci", event_id="1")
        supervisor, peak = psutil.Process(user.start("worker", "--concurrency", 1).pid), 0
        while any(bus.ls(name)[0].delivery != "delivered" for name in names):
            peak = max(peak, sum(map(proportional_bytes, supervisor.children(recursive=True))))
            time.sleep(0.02)
        assert all(bus.ls(name)[0].attempts == 1 for name in names)
        return peak / 1e6


def proportional_bytes(process):
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0


def main():
    quick = parser(__doc__).parse_args().quick
    rounds, count, size = (1, 5, 2**20) if quick else (5, HUNG, LARGE_BYTES)
    resumed = Sample([seconds_to_resume() for _ in range(rounds)])
    behind, later = zip(*(seconds_behind_hung(count) for _ in range(rounds)), strict=True)
    figures = [
        Figure("From a worker's kill to its DING in another", "s", resumed, at_most=5),
        Figure(f"A healthy DING, due right behind {count} that hang", "s", Sample(behind)),
        Figure(f"A healthy DING, while {count} hang", "s", Sample(later)),
    ]
    bodies = f"{LARGE} random bodies of {size >> 20} MiB"
    for name, option in {"exec": "cat > /dev/null", "call": "handlers:note"}.items():
        peak, total = peak_megabytes(size, **{name: option}), LARGE * size / 1e6
        figures.append(
            Figure(f"Peak memory, `--{name}`, {bodies}", "MB", peak, total, "the bodies")
        )
    report("In trouble", figures)


if __name__ == "__main__":
    main()
