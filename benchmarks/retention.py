"""What stays in Redis and in the processes after 1,000,000 messages have passed, with --retain."""

import re
from collections import Counter
from itertools import islice

import psutil

from benchmarks.common import BODY, Figure, parser, progress, report, scratch_bus
from benchmarks.ledger import event_id
from benchmarks.memory import used_memory
from dingbus import Bus, Message, Receipt
from dingbus.store import keys
from harness import until

RECIPIENTS = {"plain": {}, "grouped": {"concurrency": 4}}
ROUND = 10_000
WARM_UP_ROUNDS = 5

is_receipt = re.compile(re.escape(keys.GATE.encode()) + b".{16}", re.DOTALL).fullmatch


def handle(message: Message) -> str:
    return f"handled {message.event_id}"


def envelopes(numbers):
    """One in ten has a source and a group that never come again."""
    for number in numbers:
        own = {"recipient": "grouped", "source": f"ci:build-{number}", "group": f"job-{number}"}
        usual = {"recipient": "plain", "source": "shop"}
        yield {**(usual if number % 10 else own), "event_id": event_id(number), "body": BODY}


def pass_through(bus, client, numbers):
    receipts = bus.emit_many(envelopes(numbers))
    assert all(isinstance(each, Receipt) and each.outcome == "created" for each in receipts)
    # Not through the bus: a reader would help to delete.
    until(lambda: not client.exists(keys.STATES), timeout=600, pause=0.1)


def sizes_of(roles):
    """Resident megabytes of each process that has been there from the start."""
    sizes = {}
    for name, role in roles.items():
        for process in (role, *role.children(recursive=True)):
            try:
                sizes[name, process.pid] = process.memory_info().rss / 1e6
            except psutil.NoSuchProcess:  # A spare handler process has ended.
                continue
    return sizes


def census(client):
    """How many receipts there are of each length, and the bytes of all other keys.

    A receipt is a byte longer if its id was a millisecond ahead of the clock, as in a batch some
    are, and that byte takes it to the allocator's next size.
    """
    lengths, others, names = Counter(), 0, iter(set(client.scan_iter(count=10_000)))
    while page := list(islice(names, 10_000)):
        receipts = list(filter(is_receipt, page))
        lengths.update(map(len, client.mget(receipts) if receipts else ()))
        others += sum(client.memory_usage(key, samples=0) or 0 for key in {*page} - {*receipts})
    return lengths, others


def bytes_of_receipts(lengths):
    """What such receipts take in a Redis that holds nothing else."""
    with scratch_bus("no") as (server, _):
        keep_no_diagnostics(server.client)
        empty, numbered = used_memory(server.client), enumerate(lengths.elements())
        while page := list(islice(numbered, 1_000)):
            server.client.mset({f"{keys.GATE}{number:016}": b"x" * size for number, size in page})
        # Reading every key also ends Redis's move to a larger table, which at rest takes a minute.
        assert census(server.client)[0] == lengths
        return settled_memory(server.client) - empty


def keep_no_diagnostics(client):
    """Redis's histograms and its slow log have a fixed limit, and fill at their own pace."""
    client.config_set("latency-tracking", "no", "slowlog-max-len", 0)


def settled_memory(client):
    """Once Redis has finished moving its keys to a larger table, and freed the smaller."""
    readings = [used_memory(client)]

    def is_at_rest():
        readings.append(used_memory(client))
        return len(readings) > 15 and max(readings[-15:]) - min(readings[-15:]) < 100_000

    until(is_at_rest, timeout=120, pause=0.2)
    return min(readings[-15:])


def main():
    flags = parser(__doc__)
    flags.add_argument("--rounds", type=int, default=100, help=f"of {ROUND:,} messages each")
    chosen = flags.parse_args()
    size, rounds, warm_up = (
        (1_000, 5, 2) if chosen.quick else (ROUND, chosen.rounds, WARM_UP_ROUNDS)
    )
    count, warm = size * rounds, size * warm_up
    with scratch_bus("everysec") as (server, user), Bus(server.url) as bus:
        client = server.client
        keep_no_diagnostics(client)
        for name, options in RECIPIENTS.items():
            call = "benchmarks.retention:handle"
            bus.add_recipient(name, call=call, auto_archive=True, retain="1s", **options)
        started = {"worker": user.start_worker(), "scheduler": user.start("scheduler")}
        roles = {name: psutil.Process(each.pid) for name, each in started.items()}
        for start in range(0, warm + count, size):
            if start == warm:
                lengths_before, others_before = census(client)
                redis_before, before = settled_memory(client), sizes_of(roles)
            pass_through(bus, client, range(start, start + size))
            progress(f"{start + size:,} have passed")
        lengths, others = census(client)
        grown, after = settled_memory(client) - redis_before, sizes_of(roles)
    receipts = bytes_of_receipts(lengths) - bytes_of_receipts(lengths_before)
    figures = [
        Figure("Redis's growth", "MB", grown / 1e6, receipts / 1e6, "the receipts", at_most=1),
        Figure("Of that, not receipts", "kB", (grown - receipts) / 1e3),
        Figure("All keys but the receipts", "kB", others / 1e3, others_before / 1e3, "before"),
    ]
    for name in roles:
        lasting = [each for each in before.keys() & after.keys() if each[0] == name]
        worst = max(lasting, key=lambda each: after[each] / before[each])
        work = f"The process that grew most, of the {name}'s {len(lasting)}"
        figures.append(Figure(work, "MB", after[worst], before[worst], "before", at_most=1.1))
    report(f"After {count:,} messages with `--retain 1s`", figures)


if __name__ == "__main__":
    main()
