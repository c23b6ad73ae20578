"""How late a delayed message appears, and gets its DING, among many that are scheduled."""

import random

from benchmarks.common import Figure, parser, progress, report, scratch_bus
from dingbus import Bus
from harness import until


def lateness(bus, message_id, what):
    trace = bus.trace(message_id)
    fact = next(each for each in trace.history if each.what == what)
    return (fact.at - trace.message.appears_at).total_seconds()


def main():
    others, samples = (1_000, 3) if parser(__doc__).parse_args().quick else (100_000, 50)
    dice = random.Random(0)
    with scratch_bus() as (server, user), Bus(server.url) as bus:
        bus.add_recipient("ann", exec="echo >> dings", auto_archive=True)
        progress(f"scheduling {others:,} messages")
        event = {"recipient": "ann", "source": "others", "delay": "1d"}
        bus.emit_many({**event, "event_id": str(number)} for number in range(others))
        user.start_worker()
        ids = [
            bus.emit("ann", source="s", event_id=str(n), delay=dice.uniform(1, 6)).message_id
            for n in range(samples)
        ]
        # Watching the bus would itself make them appear.
        dings = user.folder / "dings"
        until(lambda: dings.exists() and len(dings.read_text()) == samples)
        figures = [
            Figure(f"{title}, latest of {samples}", "s", max(late), at_most=1)
            for title, what in (("It appears", "appeared"), ("Its DING starts", "attempted"))
            for late in [[lateness(bus, each, what) for each in ids]]
        ]
    report(f"After a delayed message's time, with {others:,} others scheduled", figures)


if __name__ == "__main__":
    main()
