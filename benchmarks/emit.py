"""What a producer pays: `Bus.emit` in a loop with no worker, and the `emit` process."""

import sys
from functools import partial
from itertools import count

from benchmarks import floor
from benchmarks.common import (
    BODY,
    Figure,
    interleaved,
    milliseconds,
    parser,
    rate,
    report,
    scratch_bus,
)
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import RECIPIENT, SOURCE, SUBJECT, Dingbus

IMPORTS = "import click, redis; from pydantic import BaseModel"

_event_ids = map(event_id, count())


def run_emit(user, event_id):
    identity = ("--source", SOURCE, "--event-id", event_id)
    done = user(RECIPIENT, *identity, "--subject", SUBJECT, "--json", stdin=BODY, program="emit")
    assert done.json["outcome"] == "created", done.out


def loop(dingbus, client, quick):
    seconds, rounds = (0.05, 2) if quick else (0.3, 11)
    contenders = {
        "emit": partial(rate, lambda: dingbus.send(next(_event_ids)), seconds),
        "xadd": partial(floor.single, client, seconds),
    }
    found = interleaved(contenders, rounds, warm_up=True)
    work = "`Bus.emit` in a loop, with no worker"
    return Figure(work, "events/s", found["emit"], found["xadd"], "bare XADD", at_least=0.6)


def process(user, quick):
    contenders = {
        "emit": partial(milliseconds, lambda: run_emit(user, next(_event_ids))),
        "imports": partial(milliseconds, lambda: user("-c", IMPORTS, program=sys.executable)),
    }
    found = interleaved(contenders, 2 if quick else 21, warm_up=True)
    work = "The `emit` process, start to exit"
    return Figure(work, "ms", found["emit"], found["imports"], "the imports alone", at_most=1.1)


def main():
    flags = parser(__doc__)
    flags.add_argument("--only", choices=["loop", "process"])
    chosen, figures = flags.parse_args(), []
    with scratch_bus() as (server, user):
        dingbus = Dingbus(server)
        if chosen.only != "process":
            figures.append(loop(dingbus, server.client, chosen.quick))
        if chosen.only != "loop":
            figures.append(process(user, chosen.quick))
    report("Emitting, `appendfsync always`", figures)


if __name__ == "__main__":
    main()
