"""Deadlines that pass when a test says so."""

from dingbus.store import keys
from dingbus.store.expectations.state import State
from dingbus.store.maintenance import sweep
from tests.harness import until

# Its first slot is in 2069.
FAR_OFF = {"every": "36500d", "grace": "0s"}


def expect(bus, name="backup", **options):
    bus.add_expectation(name, **{"recipient": "ops", "source": "cron", **FAR_OFF, **options})


def restate(bus, name="backup", due_at=0, **fields):
    client = bus._store.client
    state = State.model_validate_json(client.hget(keys.EXPECTATION_STATES, name))
    client.hset(keys.EXPECTATION_STATES, name, state.model_copy(update=fields).encode())
    client.zadd(keys.EXPECTATIONS_DUE, {name: due_at})


def reach_deadline(bus, name="backup"):
    deadline = bus._store.now() + 2
    restate(bus, name, slot=deadline)
    until(lambda: bus._store.now() > deadline)


def judge(bus, name="backup"):
    reach_deadline(bus, name)
    sweep.finish(bus._store)


def alerts(bus, name="postmaster"):
    found = bus.ls(name, all=True)
    return [each.subject for each in found if each.subject.split(" ")[1] == "is"]
