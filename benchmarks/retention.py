"""What stays in Redis and in the processes after 1,000,000 messages have passed, with --retain."""

import re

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


def bytes_of_receipts(count, model_key, model_value):
    """What as many keys like a receipt take in a Redis that holds nothing else."""
    with scratch_bus("no") as (server, _):
        server.client.config_set("latency-tracking", "no")
        empty, width = used_memory(server.client), len(model_key) - len(keys.GATE)
        for start in range(0, count, 1_000):
            numbers = range(start, min(start + 1_000, count))
            server.client.mset({f"{keys.GATE}{each:0{width}}": model_value for each in numbers})
        return settled_memory(server.client) - empty


def bytes_of_other_keys(client):
    is_receipt = re.compile(re.escape(keys.GATE.encode()) + b".{16}", re.DOTALL).fullmatch
    others = (key for key in client.scan_iter(count=10_000) if not is_receipt(key))
    return sum(client.memory_usage(key, samples=0) or 0 for key in others)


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
        client.config_set("latency-tracking", "no")
        for name, options in RECIPIENTS.items():
            call = "benchmarks.retention:handle"
            bus.add_recipient(name, call=call, auto_archive=True, retain="1s", **options)
        started = {"worker": user.start_worker(), "scheduler": user.start("scheduler")}
        roles = {name: psutil.Process(each.pid) for name, each in started.items()}
        for start in range(0, warm + count, size):
            if start == warm:
                others_before = bytes_of_other_keys(client)
                redis_before, before = settled_memory(client), sizes_of(roles)
            pass_through(bus, client, range(start, start + size))
            progress(f"{start + size:,} have passed")
        grown, after = settled_memory(client) - redis_before, sizes_of(roles)
        others = bytes_of_other_keys(client)
        key = next(client.scan_iter(keys.GATE + "?" * 16))
        model = key, client.get(key)
    receipts = bytes_of_receipts(warm + count, *model) - bytes_of_receipts(warm, *model)
    figures = [
        Figure("Redis's growth", "MB", grown / 1e6, receipts / 1e6, "the receipts", at_most=1.01),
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
