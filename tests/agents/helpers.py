"""Small questions that several test files ask of the bus."""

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
