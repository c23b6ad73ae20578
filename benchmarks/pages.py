"""Each page of the dashboard, with 100,000 messages stored against 1,000."""

from contextlib import ExitStack
from functools import partial

import urllib3

from benchmarks import common
from dingbus import Bus
from dingbus.runtime import heartbeat
from dingbus.store.backend.store import Store
from harness.user import start_web

RECIPIENTS = 12
BATCH = 2_000


def fill(bus, count):
    """Half of the messages go to one inbox, and most of its older ones are archived."""
    names = [f"agent{number}" for number in range(RECIPIENTS)]
    for name in names:
        bus.add_recipient(name, exec="true", host="far")
    bus.add_source("tick", to="agent0", every="1h", host="far")

    def envelope(number):
        return {
            "recipient": names[number % RECIPIENTS if number % 2 else 0],
            "source": "old" if number < count // 5 else f"new{number % 3}",
            "event_id": str(number),
            "subject": f"Event {number}",
            "body": common.BODY,
        }

    ids = []
    for start in range(0, count, BATCH):
        receipts = bus.emit_many(map(envelope, range(start, min(start + BATCH, count))))
        ids += [each.message_id for each in receipts if each.recipient == "agent0"]
    for message_id in ids[: len(ids) // 5]:
        bus.archive(message_id)
    return ids[len(ids) // 2]


def paths(middle):
    inbox = "/recipients/agent0"
    return {
        "Overview": "/",
        "Inbox": inbox,
        "Inbox, a page in the middle": f"{inbox}?before={middle}",
        "Inbox by state": f"{inbox}?state=archived",
        "Inbox by source": f"{inbox}?source=new1",
        "Inbox by state and source": f"{inbox}?state=unread&source=new1",
        "Inbox by state and source, no match": f"{inbox}?state=unread&source=old",
        "Search by event id": "/search?event_id=500",
        "Message": f"/messages/{middle}",
        "Source": "/source?name=tick",
        "Metrics": "/metrics",
    }


def load(url):
    assert urllib3.request("GET", url, timeout=60).status == 200, url


def main():
    quick = common.parser(__doc__).parse_args().quick
    small, large, rounds = (1_000, 3_000, 3) if quick else (1_000, 100_000, 41)
    urls = {}
    with ExitStack() as stack:
        for count in (small, large):
            common.progress(f"storing {count:,} messages")
            # Pages do not write, so fsync would only slow the filling.
            server, user = stack.enter_context(common.scratch_bus(fsync="no"))
            middle = fill(stack.enter_context(Bus(server.url)), count)
            stack.enter_context(heartbeat.announce(Store.open(server.url), "worker", "far"))
            site = start_web(user)
            urls[count] = {page: site + path for page, path in paths(middle).items()}
        figures = []
        for page in urls[small]:
            timers = {
                count: partial(common.milliseconds, partial(load, own[page]))
                for count, own in urls.items()
            }
            common.interleaved(timers, 2)  # Templates and scripts are compiled on first use.
            times = common.interleaved(timers, rounds)
            figures.append(
                common.Figure(page, "ms", times[large], times[small], f"{small:,}", at_most=2)
            )
    common.report(f"Dashboard pages with {large:,} messages", figures)


if __name__ == "__main__":
    main()
