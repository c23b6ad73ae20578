"""Signed GitHub requests on 32 connections, against a bare Starlette handler with one XADD."""

import asyncio
import hmac
import itertools
import json
import os
import re
import socket
import sys
import time
from functools import partial

import uvicorn
import uvloop
from redis.asyncio import Redis
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.common import Figure, interleaved, parser, progress, report, scratch_bus
from dingbus import Bus
from harness import free_port, until

CONNECTIONS = 32
SECRET = "benchmark"
# About the sizes of GitHub's push and pull_request payloads.
KILOBYTES = (8, 28)
ROUTES = '[routes.ci]\nkind = "github"\nsecret_env = "SECRET"\nto = "ops"\n'

deliveries = itertools.count()


def serve_baseline(port):
    """The least that a durable receiver can do: no signature, no parsing, no deduplication."""
    redis = Redis.from_url(os.environ["DINGBUS_URL"], protocol=2)

    async def receive(request):
        await redis.xadd("baseline", {"body": await request.body()})
        return Response(b'{"outcome":"created"}', 202)

    app = Starlette(routes=[Route("/ci", receive, methods=["POST"])])
    uvicorn.run(app, port=port, access_log=False, log_level="warning", server_header=False)


def payload(kilobytes):
    """Shaped like GitHub's: nested objects of short keys, most of them URLs."""
    document = {"action": "opened", "pull_request": {"number": 7, "title": "Fix the build"}}
    document["repository"] = {"full_name": "acme/api"}
    while len(body := json.dumps(document).encode()) < kilobytes * 1000:
        number = len(document)
        links = {
            f"{name}_url": f"https://git.example/acme/api/{name}/{number}" for name in "abcdef"
        }
        document[f"part_{number}"] = {"id": number, "private": False, "note": None, **links}
    return body


async def keep_posting(port, body, until_time, event="pull_request"):
    """One connection, with one request at a time. Returns how many made a message."""
    signature = hmac.new(SECRET.encode(), body, "sha256").hexdigest()
    head = (
        f"POST /ci HTTP/1.1\r\nHost: here\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\nX-GitHub-Event: {event}\r\n"
        f"X-Hub-Signature-256: sha256={signature}\r\nX-GitHub-Delivery: %d\r\n\r\n"
    ).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    created = 0
    while time.perf_counter() < until_time:
        writer.write(head % next(deliveries) + body)
        reply = await reader.readuntil(b"\r\n\r\n")
        reply += await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
        if not (reply.startswith(b"HTTP/1.1 202") and b'"created"' in reply):
            raise RuntimeError(f"a request made no message: {reply}")
        created += 1
    writer.close()
    return created


async def requests_per_second(port, body, seconds):
    start = time.perf_counter()
    senders = (keep_posting(port, body, start + seconds) for _ in range(CONNECTIONS))
    return sum(await asyncio.gather(*senders)) / (time.perf_counter() - start)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def measure(kilobytes, rounds, seconds):
    progress(f"webhooks of {kilobytes} kB")
    body = payload(kilobytes)
    with scratch_bus(SECRET=SECRET) as (server, user), Bus(server.url) as bus:
        bus.add_recipient("ops", max_unread=10**9)
        (user.folder / "dingbus.toml").write_text(ROUTES)
        ports = {"dingbus": free_port(), "bare": free_port()}
        user.start("serve", "--port", ports["dingbus"])
        user.start("-m", __spec__.name, "--baseline", ports["bare"], program=sys.executable)
        until(lambda: all(map(is_listening, ports.values())))

        def one_round(port):
            return uvloop.run(requests_per_second(port, body, seconds))

        contenders = {name: partial(one_round, port) for name, port in ports.items()}
        rates = interleaved(contenders, rounds, warm_up=True)
    return Figure(
        f"Signed GitHub requests of {kilobytes} kB, {CONNECTIONS} connections",
        "requests/s",
        rates["dingbus"],
        rates["bare"],
        "Starlette and one XADD",
        at_least=0.5,
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--baseline", type=int, metavar="PORT", help="only serve the baseline")
    options = arguments.parse_args()
    if options.baseline:
        serve_baseline(options.baseline)
        return
    rounds, seconds = (1, 0.2) if options.quick else (5, 1)
    report("Webhooks", [measure(kilobytes, rounds, seconds) for kilobytes in KILOBYTES])


if __name__ == "__main__":
    main()
