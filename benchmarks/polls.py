"""What 1,000 open polls cost an idle server, and how soon one of them hears of a message."""

import asyncio
import json
import random
import re
import resource
import time

import psutil
import uvloop

from benchmarks.common import BODY, Figure, parser, progress, report, scratch_bus
from benchmarks.standings import Percentile
from dingbus import AsyncBus, Bus
from harness import until

_IDLE_SECONDS = (0.004, 0.008)


class Poller:
    """One recipient's client, on a connection that it keeps."""

    def __init__(self, name):
        self.name, self.answered = name, asyncio.Queue()

    async def run(self, port, wait, start_after):
        await asyncio.sleep(start_after)
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            while True:
                answer = await self._call("GET", f"inbox?wait={wait}s")
                answered_at = time.perf_counter()
                for message in answer["messages"]:
                    await self._call("POST", f"messages/{message['id']}/archive")
                    self.answered.put_nowait(answered_at)
        finally:
            self._writer.close()

    async def _call(self, method, path):
        head = f"{method} /v1/{path} HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {self.name}"
        self._writer.write(f"{head}\r\n\r\n".encode())
        reply = await self._reader.readuntil(b"\r\n\r\n")
        body = await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
        assert reply.startswith(b"HTTP/1.1 200"), body
        return json.loads(body)


def start_ingress(user, names):
    tokens = (f'[tokens.{name}]\nsecret_env = "{name.upper()}"\nas = "{name}"\n' for name in names)
    (user.folder / "dingbus.toml").write_text("".join(tokens))
    process = user.start("serve", "--port", 0, env={name.upper(): name for name in names})
    found = until(lambda: re.search(r"url=http://\S+:(\d+)", process.log.read_text()))
    return process, int(found[1])


async def percent_of_a_core(pids, seconds):
    def used():
        return [sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids]

    before = used()
    await asyncio.sleep(seconds)
    return [100 * (now - then) / seconds for now, then in zip(used(), before, strict=True)]


async def latencies(bus, pollers, numbers):
    found = []
    for number in numbers:
        await asyncio.sleep(random.uniform(*_IDLE_SECONDS))
        poller, start = pollers[number % len(pollers)], time.perf_counter()
        await bus.emit(poller.name, BODY, source="bench", event_id=str(number))
        found.append((await asyncio.wait_for(poller.answered.get(), 60) - start) * 1000)
    return found


async def measure(server, pids, port, names, wait, events):
    pollers = list(map(Poller, names))
    async with AsyncBus(server.url) as bus, asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(each.run(port, wait, wait * index / len(pollers)))
            for index, each in enumerate(pollers)
        ]
        await asyncio.sleep(wait + 1)
        progress("idle")
        idle = await percent_of_a_core(pids, 2 * wait)
        progress("emitting")
        starts = range(0, 5 * events, events)
        rounds = [await latencies(bus, pollers, range(at, at + events)) for at in starts]
        for task in tasks:
            task.cancel()
    return idle, rounds


def main():
    size, wait, events = (20, 1, 5) if parser(__doc__).parse_args().quick else (1_000, 30, 400)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * 1024, hard))
    names = [f"r{number}" for number in range(size)]
    with scratch_bus() as (server, user), Bus(server.url) as bus:
        for name in names:
            bus.add_recipient(name)
        ingress, port = start_ingress(user, names)
        pids = [ingress.pid, server.client.info("server")["process_id"]]
        idle, rounds = uvloop.run(measure(server, pids, port, names, wait, events))
    core, answer = "% of a core", "From emit to the poll's answer"
    report(
        f"{size:,} open polls",
        [
            Figure("Idle, the server and Redis", core, sum(idle), at_most=5),
            Figure("Of that, the server", core, idle[0]),
            Figure(f"{answer}, median", "ms", Percentile.of(rounds, 50)),
            Figure(f"{answer}, 99th percentile", "ms", Percentile.of(rounds, 99), at_most=50),
        ],
    )


if __name__ == "__main__":
    main()
