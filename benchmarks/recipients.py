"""One batch to many recipients, against the same batch to one, as far as the handler."""

from functools import partial

from benchmarks.common import Figure, interleaved, parser, report, scratch_bus
from benchmarks.systems.dingbus import Dingbus
from benchmarks.trial import Trial


def main():
    quick = parser(__doc__).parse_args().quick
    size, rounds = (50, 2) if quick else (3_000, 7)
    one, *many = [f"dev3.agent-{number}" for number in range(size + 1)]
    with scratch_bus() as (server, user):
        trial = Trial(Dingbus(server, [one, *many]), user)

        def batch_to(recipients):
            trial.system.address(recipients)
            return trial.in_batches(size, batch=size)

        contenders = {"many": partial(batch_to, many), "one": partial(batch_to, [one])}
        found = interleaved(contenders, rounds, warm_up=True)
    work, against = f"{size:,} recipients with one event each", f"one recipient with {size:,}"
    figure = Figure(work, "events/s", found["many"], found["one"], against, at_least=0.6)
    report("Many recipients, `appendfsync always`", [figure])


if __name__ == "__main__":
    main()
