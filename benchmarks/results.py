"""From emit to result on an idle bus, against Celery and Huey with their result stores."""

import os
import random
import time
from importlib import import_module

from benchmarks.common import (
    BODY,
    Figure,
    parser,
    progress,
    report,
    scratch_server,
    scratch_user,
    turns,
)
from benchmarks.ledger import event_id
from benchmarks.standings import LABELS, Percentile
from benchmarks.systems import URL_VARIABLE
from benchmarks.systems.base import Peer
from benchmarks.systems.dingbus import RECIPIENT, SOURCE, SUBJECT, Dingbus

PEERS = ("celery", "huey")
FSYNCS = ("always", "everysec")

_IDLE_SECONDS = (0.004, 0.008)
_WARM_UP_EVENTS = 30
_SECONDS_FOR_A_RESULT = 60


def start_dingbus(server, user):
    system = Dingbus(server, call="benchmarks.systems.echo:of_message", auto_archive=True)
    system.start(user)

    def ask(identity):
        receipt = system.bus.emit(
            RECIPIENT, BODY, source=SOURCE, event_id=identity, subject=SUBJECT
        )
        return system.bus.result(receipt.message_id, timeout=_SECONDS_FOR_A_RESULT).text

    return ask


def start_peer(name, server, user):
    Peer(f"{name}_results", server).start(user)
    queue = import_module(f"benchmarks.systems.{name}_results")

    def ask(identity):
        assert server.client.set(f"seen:{identity}", 1, nx=True)
        return queue.ask(identity, BODY.decode(), _SECONDS_FOR_A_RESULT)

    return ask


def latencies(ask, numbers):
    found = []
    for identity in map(event_id, numbers):
        time.sleep(random.uniform(*_IDLE_SECONDS))
        start = time.perf_counter()
        answer = ask(identity)
        found.append((time.perf_counter() - start) * 1000)
        assert answer == identity, answer
    return found


def take_turn(name, server, events):
    """The server is emptied, and no other system's workers exist meanwhile."""
    server.client.flushall()
    with scratch_user(server) as user:
        ask = start_peer(name, server, user) if name in PEERS else start_dingbus(server, user)
        latencies(ask, range(_WARM_UP_EVENTS))
        for index, fsync in enumerate(FSYNCS):
            server.client.config_set("appendfsync", fsync)
            first = _WARM_UP_EVENTS + index * events
            yield fsync, latencies(ask, range(first, first + events))


def figures(rounds, *, has_target):
    for work, percent in (("Median", 50), ("99th percentile", 99)):
        own = Percentile.of(rounds["dingbus"], percent)
        for peer in PEERS:
            theirs = Percentile.of(rounds[peer], percent)
            yield Figure(work, "ms", own, theirs, LABELS[peer], at_most=1 if has_target else None)


def main():
    rounds, events = (1, 50) if parser(__doc__).parse_args().quick else (5, 200)
    names = ("dingbus", *PEERS)
    measured = {fsync: {name: [] for name in names} for fsync in FSYNCS}
    with scratch_server() as server:
        os.environ[URL_VARIABLE] = server.url
        for name in turns(names, rounds):
            progress(name)
            for fsync, found in take_turn(name, server, events):
                measured[fsync][name].append(found)
    for fsync, each in measured.items():
        title = f"From emit to result, `appendfsync {fsync}`"
        report(title, figures(each, has_target=fsync == "always"))


if __name__ == "__main__":
    main()
    # Each of Celery's results would otherwise try for a while to reach the server, which is gone.
    os._exit(0)
