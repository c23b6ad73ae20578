"""Writing to a recipient, and waiting a moment to say whether it was woken."""

from typing import Any

from dingbus.model.receipt import Receipt
from dingbus.model.times import Duration, parse_wait
from dingbus.model.validation import checked
from dingbus.operations import messages
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.mail import mail

SECONDS_TO_WAIT = 1.5


@operation
def send(
    to: str, *, sender: str, key: str | None, wait: Duration = SECONDS_TO_WAIT, **content: Any
) -> Steps[Receipt]:
    return _awaited(mail.send.steps(to, sender, key, content), wait)


@operation
def reply(
    message_id: str,
    *,
    sender: str,
    key: str | None,
    wait: Duration = SECONDS_TO_WAIT,
    owner: str | None = None,
    **content: Any,
) -> Steps[Receipt]:
    if owner is not None:
        yield from messages.owned(message_id, owner)
    return (yield from _awaited(mail.reply.steps(message_id, sender, key, content), wait))


def _awaited(post: Steps[Receipt], wait: Duration) -> Steps[Receipt]:
    seconds = checked("wait", parse_wait, wait)
    return (yield from mail.await_delivery.steps((yield from post), seconds))
