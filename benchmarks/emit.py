"""What a producer pays: `Bus.emit` in a loop, and `AsyncBus.emit` in many tasks, with no worker."""

import asyncio
import time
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
from dingbus import AsyncBus

TASKS = 64

_event_ids = map(event_id, count())


def run_emit(user, event_id):
    identity = ("--source", SOURCE, "--event-id", event_id)
    done = user(RECIPIENT, *identity, "--subject", SUBJECT, "--json", stdin=BODY, program="emit")
    assert done.json["outcome"] == "created", done.out


async def tasks_rate(url, seconds):
    async def emit_until(bus, deadline):
        done, options = 0, {"source": SOURCE, "subject": SUBJECT}
        while time.perf_counter() < deadline:
            await bus.emit(RECIPIENT, BODY, event_id=next(_event_ids), **options)
            done += 1
        return done

    async with AsyncBus(url) as bus:
        await asyncio.gather(*(bus.ls(RECIPIENT, limit=1) for _ in range(TASKS)))  # To connect.
        began = time.perf_counter()
        done = await asyncio.gather(*(emit_until(bus, began + seconds) for _ in range(TASKS)))
        return sum(done) / (time.perf_counter() - began)


def loops(server, quick):
    seconds, rounds = (0.05, 2) if quick else (0.3, 11)
    dingbus = Dingbus(server)
    contenders = {
        "emit": partial(rate, lambda: dingbus.send(next(_event_ids)), seconds),
        "xadd": partial(floor.single, server.client, seconds),
        "tasks": lambda: asyncio.run(tasks_rate(server.url, seconds)),
    }
    found = interleaved(contenders, rounds, warm_up=True)
    work = "`Bus.emit` in a loop, with no worker"
    yield Figure(work, "events/s", found["emit"], found["xadd"], "bare XADD", at_least=0.6)
    work = f"{TASKS} tasks through one `AsyncBus`"
    yield Figure(work, "events/s", found["tasks"], found["emit"], "that loop", at_least=3)


def main():
    quick = parser(__doc__).parse_args().quick
    with scratch_server() as server:
        report("Emitting, `appendfsync always`", list(loops(server, quick)))


if __name__ == "__main__":
    main()
