"""The handler whose result is awaited: it answers with the event's id."""


def echo(event_id, _body):
    return event_id


def of_message(message):
    return echo(message.event_id, message.body)
