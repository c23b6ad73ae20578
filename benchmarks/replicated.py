"""What waiting for the replicas costs: `Bus.emit` in a loop, behind Sentinel and on one Redis."""

from functools import partial
from itertools import count

from benchmarks.common import Figure, interleaved, parser, rate, report, scratch_server
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import Dingbus
from harness import ReplicatedRedis


def figures(single, servers, quick):
    seconds, rounds = (0.05, 2) if quick else (0.3, 11)
    event_ids = map(event_id, count())
    buses = {"single": Dingbus(single), "replicated": Dingbus(servers)}

    def measure():
        loops = {
            name: partial(rate, lambda bus=bus: bus.send(next(event_ids)), seconds)
            for name, bus in buses.items()
        }
        found = interleaved(loops, rounds, warm_up=True)
        return "events/s", found["replicated"], found["single"], "one Redis"

    yield Figure("`Bus.emit` in a loop, on three servers", *measure(), at_least=0.45)
    servers.replicas[0].kill()
    yield Figure("The same with one server down", *measure())


def main():
    quick = parser(__doc__).parse_args().quick
    with scratch_server() as single, ReplicatedRedis() as servers:
        for each in servers.servers:
            each.client.config_set("auto-aof-rewrite-percentage", 0)  # As on the single one.
        report("Emitting, replicated", list(figures(single, servers, quick)))


if __name__ == "__main__":
    main()
