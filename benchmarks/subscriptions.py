"""Signed GitHub requests on 32 connections, to a route with 100 subscriptions."""

import asyncio
import itertools
import time
from pathlib import Path

import uvloop

from benchmarks.common import Figure, interleaved, parser, progress, report, scratch_bus
from benchmarks.webhooks import CONNECTIONS, KILOBYTES, SECRET, is_listening, keep_posting, payload
from dingbus import Bus
from harness import free_port, until

SUBSCRIPTIONS = 100
ROUTE = """
[routes.ci]
kind = "github"
secret_env = "SECRET"
where = '!has(payload.sender) || payload.sender.login != "our-bot"'
subscribers = ["dev*"]
"""
# None of these holds for any body. One more subscription takes them all.
OTHERS = (
    "payload.pull_request.number == {0} || payload.issue.number == {0}",
    'payload.pull_request.labels.exists(each, each.name == "team-{0}")',
    'event == "workflow_run" && payload.workflow_run.head_branch == "fix-{0}"',
    'payload.repository.full_name.matches("^team-{0}/")',
    'payload.comment.body.contains("@dev{0}")',
)
UNTIL = 'event == "pull_request" && payload.action == "closed"'


def bodies_in(folder):
    """Each with its event type. A ping makes no message."""
    saved = [(path.name.partition(".")[0], path.read_bytes()) for path in folder.glob("*.json")]
    return sorted(each for each in saved if each[0] != "ping")


async def requests_per_second(port, bodies, seconds):
    start = time.perf_counter()
    senders = (
        keep_posting(port, body, start + seconds, event)
        for event, body in itertools.islice(itertools.cycle(bodies), CONNECTIONS)
    )
    return sum(await asyncio.gather(*senders)) / (time.perf_counter() - start)


def measure(bodies, rounds, seconds):
    progress(f"{SUBSCRIPTIONS} subscriptions")
    with scratch_bus(SECRET=SECRET) as (server, user), Bus(server.url) as bus:
        (user.folder / "dingbus.toml").write_text(ROUTE)
        port = free_port()
        user.start("serve", "--port", port)
        user("apply")
        for number in range(SUBSCRIPTIONS):
            bus.add_recipient(f"dev{number}", max_unread=10**9)
            where = OTHERS[number % len(OTHERS)].format(9000 + number) if number else "true"
            bus.subscribe("ci", f"dev{number}", where=where, until=UNTIL if number else None)
        until(lambda: is_listening(port))

        def one_round():
            return uvloop.run(requests_per_second(port, bodies, seconds))

        rates = interleaved({"dingbus": one_round}, rounds, warm_up=True)["dingbus"]
        if len(bus.subscriptions()) != SUBSCRIPTIONS or bus.ls("postmaster"):
            raise RuntimeError("a subscription ended, or could not read a request")
    return rates


def main():
    arguments = parser(__doc__)
    arguments.add_argument(
        "--bodies", type=Path, metavar="FOLDER", help="saved deliveries, as push.json"
    )
    options = arguments.parse_args()
    made_up = [("pull_request", payload(kilobytes)) for kilobytes in KILOBYTES]
    if not (bodies := bodies_in(options.bodies) if options.bodies else made_up):
        arguments.error(f"{options.bodies} has no file like pull_request.opened.json")
    rates = measure(bodies, *((1, 0.2) if options.quick else (5, 2)))
    sizes = sorted(round(len(body) / 1000) for _, body in bodies)
    work = (
        f"A route with {SUBSCRIPTIONS} subscriptions, of which one matches; "
        f"{'real' if options.bodies else 'made-up'} GitHub bodies of {sizes[0]} to {sizes[-1]} kB"
    )
    report("Subscriptions", [Figure(work, "requests/s", rates, at_least=200)])


if __name__ == "__main__":
    main()
