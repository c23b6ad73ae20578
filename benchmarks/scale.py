"""emit, ls, read and status with 1,000,000 messages stored, against the same with 10,000."""

import random
from functools import partial
from itertools import count

from benchmarks.common import (
    BODY,
    Figure,
    interleaved,
    milliseconds,
    parser,
    progress,
    report,
    scratch_bus,
)
from benchmarks.emit import run_emit
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import RECIPIENT, Dingbus
from dingbus.health import checks, snapshot
from dingbus.store.backend.store import Store
from dingbus.store.ids import time_of
from dingbus.store.results import results

LISTED = 50
CALLS_IN_A_ROUND = 20


class Filled:
    """A bus whose messages all await one recipient, so that each index is at its largest."""

    def __init__(self, server, user, size):
        progress(f"storing {size:,} messages")
        self._user = user
        self._dingbus = Dingbus(server)
        self._store = Store.open(server.url)
        self._new_event_ids = map(event_id, count(size))
        self._unread = [receipt.message_id for receipt in self._dingbus.store(range(size))]
        random.Random(0).shuffle(self._unread)
        self._since = time_of(sorted(self._unread)[-2 * LISTED], 0).isoformat()
        for _ in range(LISTED):
            results.finish(self._store, self._unread.pop(), "failed")

    def emit_call(self):
        self._dingbus.send(next(self._new_event_ids))

    def ls_call(self):
        assert len(self._dingbus.bus.ls(RECIPIENT, limit=LISTED)) == LISTED

    def ls_since_call(self):
        assert len(self._dingbus.bus.ls(RECIPIENT, since=self._since, limit=LISTED)) == LISTED

    def ls_failed_call(self):
        assert len(self._dingbus.bus.ls(RECIPIENT, failed=True)) == LISTED

    def read_call(self):
        assert self._dingbus.bus.read(self._unread.pop()).body == BODY

    def status_call(self):
        checks.find(snapshot.take(self._store))

    def emit_command(self):
        run_emit(self._user, next(self._new_event_ids))

    def ls_command(self):
        assert self._user("ls", RECIPIENT, "--limit", LISTED).out.count("\n") >= LISTED

    def ls_since_command(self):
        found = self._user("ls", RECIPIENT, "--since", self._since, "--limit", LISTED, "--json")
        assert len(found.lines) == LISTED

    def ls_failed_command(self):
        assert len(self._user("ls", RECIPIENT, "--failed", "--json").lines) == LISTED

    def read_command(self):
        assert BODY in self._user("read", self._unread.pop()).raw

    def status_command(self):
        assert RECIPIENT in self._user("status").out


CALLS = {
    "`Bus.emit`": Filled.emit_call,
    f"`Bus.ls(limit={LISTED})`": Filled.ls_call,
    f"`Bus.ls(since=…, limit={LISTED})`": Filled.ls_since_call,
    "`Bus.ls(failed=True)`": Filled.ls_failed_call,
    "`Bus.read`": Filled.read_call,
    "The queries of `status`": Filled.status_call,
}
COMMANDS = {
    "`emit`": Filled.emit_command,
    f"`dingbus ls --limit {LISTED}`": Filled.ls_command,
    f"`dingbus ls --since … --limit {LISTED} --json`": Filled.ls_since_command,
    "`dingbus ls --failed --json`": Filled.ls_failed_command,
    "`dingbus read`": Filled.read_command,
    "`dingbus status`": Filled.status_command,
}


def mean_milliseconds(action, bus, times):
    return sum(milliseconds(partial(action, bus)) for _ in range(times)) / times


def compare(buses, actions, *, times, rounds):
    few, many = buses
    for work, action in actions.items():
        contenders = {
            size: partial(mean_milliseconds, action, buses[size], times) for size in buses
        }
        found = interleaved(contenders, rounds, warm_up=True)
        yield Figure(work, "ms", found[many], found[few], f"with {few:,}", at_most=1.2)


def main():
    flags = parser(__doc__)
    flags.add_argument("--messages", type=int, default=1_000_000, help="more than 10,000")
    flags.add_argument("--only", choices=["calls", "commands"])
    chosen, figures = flags.parse_args(), []
    few, many = (400, 2_000) if chosen.quick else (10_000, chosen.messages)
    if many <= few:
        flags.error(f"--messages must be more than {few:,}")
    with scratch_bus() as small, scratch_bus() as large:
        buses = {few: Filled(*small, few), many: Filled(*large, many)}
        if chosen.only != "commands":
            rounds = 2 if chosen.quick else 21
            figures += compare(buses, CALLS, times=CALLS_IN_A_ROUND, rounds=rounds)
        if chosen.only != "calls":
            figures += compare(buses, COMMANDS, times=1, rounds=1 if chosen.quick else 7)
    report(f"With {many:,} messages stored, `appendfsync always`", figures)


if __name__ == "__main__":
    main()
