"""Standing in for the roles on other hosts, where only their traces matter."""

import json
import time

from dingbus.store import keys, records
from dingbus.store.delivery import delivery
from dingbus.store.inbox import inbox
from dingbus.store.recipients import recipients
from dingbus.store.stats import heartbeats
from tests.harness import until


def beat(bus, role, host, *, lifetime=600_000, skew=0, ago=0, details=None, **more):
    """One heartbeat, `ago` seconds back. A lifetime of 0 milliseconds is a clean stop."""
    clock = round((time.time() + skew) * 1000)
    own = {"role": role, "host": host, "pid": 1, "clock": clock, "details": details or {}}
    heartbeats.write(bus._store, own | more, "only", lifetime)
    if ago:
        field = f"{role}:{host}:only"
        stored = json.loads(bus._store.client.hget(keys.ROLES, field))
        for key in ("seen_at", "alive_until", "clock"):
            stored[key] -= ago * 1000
        bus._store.client.hset(keys.ROLES, field, json.dumps(stored))


def fill(bus, name, count, source="s", **options):
    """Emit the events 0, 1, 2 … and return their messages' ids."""
    batch = (
        {"recipient": name, "source": source, "event_id": str(number), **options}
        for number in range(count)
    )
    return [receipt.message_id for receipt in bus.emit_many(batch)]


def let_failures_age(bus, name):
    """As if the recipient's last failed DING were long past."""
    client = bus._store.client
    if episode := client.hget(keys.FAILING, name):
        client.hset(keys.FAILING, name, json.dumps({**json.loads(episode), "failed_at": 1}))
        client.zadd(keys.WATCH, {name: 0})


def ding(bus, name, *, error=None, not_now=None, wait=0):
    """Take the recipient's next DING as its worker would, and report how it ended."""
    store = bus._store
    recipient = recipients.get(store, name)
    store.client.zadd(keys.DUE + recipient.host, {recipient.key: 0})
    # An agent first sits out a burst.
    [lease] = until(lambda: delivery.cycle(store, recipient.host, room=1).leases)
    ids = [message.id for message in lease.messages]
    report = delivery.Report(lease, delivered=ids)
    if error or not_now:
        report = delivery.Report(lease, [], ids, error or not_now, bool(not_now), wait=wait)
    delivery.cycle(store, recipient.host, room=0, reports=[report])
    return lease


def rewrite(bus, record):
    """Change what is fixed of a stored message, such as its times."""
    client, message_id = bus._store.client, record.message.id
    client.hset(keys.BODIES, message_id, inbox.body(bus._store, message_id))
    client.hset(keys.CONTENTS, message_id, records.halves_of(record)[1])
