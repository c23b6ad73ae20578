"""Fills a bus in format 1. This file runs under the release, so its imports are the release's."""

import sys
from itertools import count

from dingbus import Bus, Receipt
from dingbus.store import delivery

BODY = b"0123456789abcdef" * 16
RECIPIENTS_OF_A_KIND = 8
BATCH = 1_000
HANDLED = {"call": "handlers:handle", "host": "far"}

# Messages in a thousand, and the options of their recipients.
KINDS = {
    "archived": (650, {**HANDLED, "auto_archive": True}),
    "delivered": (120, HANDLED),
    "queued": (100, {**HANDLED, "host": "down"}),
    "read": (50, {}),
    "superseded": (55, {}),
    "held": (20, {"inbound": "ask"}),
    "failed": (5, {"exec": "false", "host": "far", "max_attempts": 1}),
}

_numbers = count()


def envelope(kind):
    number = next(_numbers)
    # Most come from a few busy sources, and one in fifty from a source of its own.
    source = f"ci:run-{number}" if number % 50 == 0 else f"github:acme-{number % 13}"
    options = {"queued": {"expires": "3650d"}, "superseded": {"supersede": f"job-{number % 101}"}}
    return {
        "recipient": f"{kind}-{number % RECIPIENTS_OF_A_KIND}",
        "source": source,
        "event_id": f"6f1c2a9e-4b7d-4e58-9a31-{number:012}",
        "subject": "Pull request 1347 opened",
        "body": BODY,
        **options.get(kind, {}),
    }


def report(lease):
    ids = [message.id for message in lease.messages]
    if lease.recipient.name.startswith("failed"):
        return delivery.Report(lease, undelivered=ids, reason="exit status 1")
    return delivery.Report(lease, delivered=ids, next_batch=256)


def deliver(bus):
    """Do what the worker of the host `far` would."""
    reports = []
    while (leases := delivery.turn(bus._store, "far", room=64, reports=reports).leases) or reports:
        reports = list(map(report, leases))


def fill(bus, messages):
    for kind, (_, options) in KINDS.items():
        for number in range(RECIPIENTS_OF_A_KIND):
            bus.add_recipient(f"{kind}-{number}", max_unread=messages, **options)
    # Only the filling goes without fsync: the setting ends with this run of the server.
    bus._store.client.config_set("appendfsync", "no")
    for batch in range(1, messages // BATCH + 1):
        mix = [envelope(kind) for kind, (share, _) in KINDS.items() for _ in range(share)]
        for receipt in bus.emit_many(mix):
            assert isinstance(receipt, Receipt), receipt
            if receipt.recipient.startswith("read"):
                bus.read(receipt.message_id)
        if batch % 10 == 0:
            deliver(bus)
    deliver(bus)


if __name__ == "__main__":
    fill(Bus(), int(sys.argv[1]))
