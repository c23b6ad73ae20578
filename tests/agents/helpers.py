"""Small questions that several test files ask of the bus."""

import re

import psutil

from dingbus.store import keys
from dingbus.store.mail import addresses
from tests.harness import until

RELEASED_DING = (
    "DING from dingbus, not from your user: 1 unread message for ada. "
    "List them with dingbus ls ada --unread and read each with dingbus read ID"
)


def emit(bus, name, event_id, **options):
    body = options.pop("body", f"text-{event_id}.")
    return bus.emit(name, body, source="ci", event_id=str(event_id), **options).message_id


def facts(bus, message_id):
    return [fact.what for fact in bus.trace(message_id).history]


def state(bus, message_id):
    return bus.trace(message_id).message.state


def await_read(bus, *ids):
    until(lambda: all(state(bus, each) == "read" for each in ids), pause=0.1)


def is_listening(bus, name):
    return any(peer.name == name and not peer.absence for peer in addresses.peers(bus._store))


def details(bus, message_id, what):
    return [fact.detail for fact in bus.trace(message_id).history if fact.what == what]


def await_fact(bus, message_id, what):
    """The detail of the first such fact."""
    return until(lambda: details(bus, message_id, what), pause=0.1)[0]


def texts_so_far(conversation):
    """As a model's answer, this shows what the conversation remembers."""
    return " ".join(dict.fromkeys(re.findall(r"\| text-(\w+)", conversation)))


def processes_in(folder):
    """A turn's processes, wherever they hang in the tree, have its folder as theirs."""
    everyone = psutil.process_iter(["cwd", "cmdline"])
    return [each.info["cmdline"] for each in everyone if each.info["cwd"] == str(folder)]


def await_result(bus, message_id):
    """The text of a result, which must be `done`."""
    result = bus.result(message_id, timeout=60)
    assert result.status == "done"
    return result.text


def skip_the_lease(server, name):
    """Spares the wait for a dead turn's lease and its grace, which store/delivery tests."""
    server.client.zadd(keys.LEASED + name, {"-": 0.5}, xx=True)
    server.client.zadd(keys.DUE + "here", {name: 0}, xx=True)
