"""What a producer pays: `Bus.emit` in a loop with no worker."""

from functools import partial
from itertools import count

from benchmarks import floor
from benchmarks.common import (
    BODY,
    Figure,
    interleaved,
    parser,
    rate,
    report,
    scratch_server,
)
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import RECIPIENT, SOURCE, SUBJECT, Dingbus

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


def main():
    quick = parser(__doc__).parse_args().quick
    with scratch_server() as server:
        report("Emitting, `appendfsync always`", [loop(Dingbus(server), server.client, quick)])


if __name__ == "__main__":
    main()
