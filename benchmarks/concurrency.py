"""What concurrency gains for slow handlers, and what a failing group costs the others."""

import time
from functools import partial
from itertools import count

from benchmarks.common import Figure, interleaved, parser, progress, report, scratch_bus
from dingbus import Bus
from harness import until

SEEN = "seen"


def handle(message):
    if message.group == "failing":
        raise RuntimeError("as it always does")
    time.sleep(0.1)
    with open(SEEN, "a") as seen:  # noqa: PTH123
        seen.write(f"{time.time()}\n")


class Trial:
    def __init__(self, bus, user):
        self.bus, self.seen, self.event_ids = bus, user.folder / SEEN, map(str, count())

    def emit(self, name, groups):
        event = {"recipient": name, "source": "s"}
        self.bus.emit_many({**event, "event_id": next(self.event_ids), "group": g} for g in groups)

    def seconds_for(self, calls, start):
        """From `start()` until that many calls have returned."""
        self.seen.write_text("")
        began = time.time()
        start()
        until(lambda: self.seen.read_text().count("\n") == calls, 120)
        return max(map(float, self.seen.read_text().split())) - began

    def rate(self, name, size, groups):
        self.bus.pause(name)
        self.emit(name, (str(number % groups) for number in range(size)))
        return size / self.seconds_for(size, partial(self.bus.resume, name))

    def wait_behind(self):
        """Less the handler's own 100 ms."""
        return 1000 * self.seconds_for(1, partial(self.emit, "wide", ["sound"])) - 100


def main():
    quick = parser(__doc__).parse_args().quick
    groups, narrow, ahead, rounds = (16, 2, 1_000, 1) if quick else (1_000, 50, 100_000, 5)
    with scratch_bus() as (server, user), Bus(server.url) as bus:
        options = {"call": "benchmarks.concurrency:handle", "auto_archive": True}
        bus.add_recipient("narrow", **options)
        bus.add_recipient("wide", **options, concurrency=16, max_attempts=10**6, max_unread=10**6)
        user.start_worker()
        trial = Trial(bus, user)
        contenders = {
            "wide": partial(trial.rate, "wide", 2 * groups, groups),
            "narrow": partial(trial.rate, "narrow", narrow, groups),
        }
        rates = interleaved(contenders, rounds, warm_up=not quick)
        alone = interleaved({"": trial.wait_behind}, 3 * rounds)[""]
        progress(f"emitting {ahead:,} messages of a failing group")
        trial.emit("wide", ["failing"] * ahead)
        behind = interleaved({"": trial.wait_behind}, 3 * rounds)[""]
    work = f"Handlers of 100 ms, concurrency 16, {groups:,} groups"
    rate = Figure(work, "events/s", rates["wide"], rates["narrow"], "concurrency 1", at_least=14)
    work = f"Emit to handler, behind {ahead:,} messages of a failing group"
    report("Side by side, `appendfsync always`", [rate, Figure(work, "ms", behind, alone, "none")])


if __name__ == "__main__":
    main()
