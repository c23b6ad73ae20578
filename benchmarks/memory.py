"""Redis's memory per message at each stage of its life, and a worker's after many deliveries."""

import psutil

from benchmarks.common import BODY, Figure, parser, report, scratch_bus
from benchmarks.ledger import Ledger
from benchmarks.systems.dingbus import CALL, RECIPIENT, SUBJECT, Dingbus
from harness import until


def used_memory(client):
    """All that the allocator has handed out, less the buffers that come and go."""
    info = client.info("memory")
    return info["used_memory"] - info["mem_clients_normal"] - info["mem_aof_buffer"]


def life_of_messages(count, *, auto_archive):
    """Redis's bytes per message once stored, delivered and purged, and the worker's bytes."""
    with scratch_bus("everysec") as (server, user):
        # Redis would make a 24 kB histogram for each command that it has not seen before.
        server.client.config_set("latency-tracking", "no")
        # One process, so that it makes every delivery.
        dingbus = Dingbus(server, concurrency=1, call=CALL, auto_archive=auto_archive)
        ledger = Ledger(user.folder)
        numbers, empty = ledger.take(count), used_memory(server.client)

        def per_message():
            return (used_memory(server.client) - empty) / count

        *_, last = dingbus.store(numbers)
        sizes = {"stored": per_message()}
        dingbus.start(user)
        ledger.wait(numbers)
        until(lambda: dingbus.bus.trace(last.message_id).message.delivery == "delivered")
        sizes["delivered"] = per_message()
        [handler] = map(psutil.Process, ledger.handler_pids())
        fork_server, worker, *_ = handler.parents()
        # The other two share most of their pages, with each other and with the worker.
        sizes["worker"] = worker.memory_info().rss
        sizes["handler"] = sum(each.memory_full_info().pss for each in (fork_server, handler))
        if auto_archive:
            purged = dingbus.bus.purge(RECIPIENT, older_than=0)
            assert purged == count, purged
            sizes["purged"] = per_message()
        return sizes


def main():
    count = 2_000 if parser(__doc__).parse_args().quick else 100_000
    unread = life_of_messages(count, auto_archive=False)
    archived = life_of_messages(count, auto_archive=True)
    stages = {
        "awaiting its DING": unread["stored"],
        "delivered": unread["delivered"],
        "archived": archived["delivered"],
    }
    content = len(SUBJECT) + len(BODY)
    figures = [
        Figure(f"A message {stage}, beyond subject and body", "bytes", size - content, at_most=400)
        for stage, size in stages.items()
    ]
    worker = max(unread["worker"], archived["worker"]) / 1e6
    figures += [
        Figure("A purged message", "bytes", archived["purged"], at_most=150),
        Figure(f"A worker process after {count:,} deliveries", "MB", worker, at_most=80),
        Figure("Its fork server and handler process, proportional", "MB", unread["handler"] / 1e6),
    ]
    report(f"Memory, with {count:,} messages", figures)


if __name__ == "__main__":
    main()
