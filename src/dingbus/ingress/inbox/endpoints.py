"""Each address of the inbox, and the operation behind it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dingbus.ingress.inbox import forms
from dingbus.model.message import Message, Trace
from dingbus.model.receipt import Receipt
from dingbus.operations import leases, results
from dingbus.operations.guests import Guest
from dingbus.store.backend.steps import Steps
from dingbus.store.inbox import waits


class Endpoint(NamedTuple):
    method: str
    path: str
    summary: str
    form: type[forms.Form]
    answer: str  # Its name among the OpenAPI document's schemas.
    # From the guest, the form and the id in the path.
    act: Callable[[Guest, Any, str], Steps[list[Message] | Message | Trace | Receipt]]
    shows_bodies: bool = False

    @property
    def status(self) -> int:
        return 202 if self.answer == "Receipt" else 200


def _wait(guest: Guest, form: forms.Poll, _: str) -> Steps[list[Message]]:
    return waits.wait_for_unread.steps(guest.name, form.wait, limit=form.limit, is_poll=True)


def _next(guest: Guest, form: forms.Next, _: str) -> Steps[list[Message]]:
    terms = dict(form)
    may_repeat = terms.pop("invocation") is not None
    return leases.take.steps(guest.name, form.taker, may_repeat=may_repeat, is_poll=True, **terms)


def _done(guest: Guest, form: forms.Outcome, message_id: str) -> Steps[Message]:
    return results.finish.steps(message_id, "done", form.content(), owner=guest.name)


def _fail(guest: Guest, form: forms.Outcome, message_id: str) -> Steps[Message]:
    return results.finish.steps(message_id, "failed", form.content(), owner=guest.name)


def _release(guest: Guest, form: forms.Release, message_id: str) -> Steps[Message]:
    return leases.release.steps(message_id, invocation=form.invocation, owner=guest.name)


def _extend(guest: Guest, form: forms.Extend, message_id: str) -> Steps[Message]:
    return leases.extend.steps(message_id, form.lease, invocation=form.invocation, owner=guest.name)


_ONE = "/v1/messages/{id}"

ENDPOINTS = (
    Endpoint("GET", "/v1/inbox", "What is unread, as soon as there is any. Marks nothing.",
             forms.Poll, "Messages", _wait, shows_bodies=True),
    Endpoint("POST", "/v1/inbox/next", "Take messages, under a lease.",
             forms.Next, "Messages", _next, shows_bodies=True),
    Endpoint("GET", _ONE, "A message to or from this recipient, with its history. Marks nothing.",
             forms.Form, "Message", lambda guest, _, message_id: guest.trace(message_id),
             shows_bodies=True),
    Endpoint("POST", f"{_ONE}/read", "Show it, and mark it read.",
             forms.Form, "Message", lambda guest, _, message_id: guest.read(message_id),
             shows_bodies=True),
    Endpoint("POST", f"{_ONE}/archive", "Put it away, read or not.",
             forms.Form, "Message", lambda guest, _, message_id: guest.archive(message_id)),
    Endpoint("POST", f"{_ONE}/done", "Give it the result done, and archive it.",
             forms.Outcome, "Message", _done),
    Endpoint("POST", f"{_ONE}/fail", "Give it the result failed, and archive it.",
             forms.Outcome, "Message", _fail),
    Endpoint("POST", f"{_ONE}/release", "Give back a taken or a read message.",
             forms.Release, "Message", _release),
    Endpoint("POST", f"{_ONE}/extend", "Keep a taken message for the lease, from now.",
             forms.Extend, "Message", _extend),
    Endpoint("POST", f"{_ONE}/reply", "Answer it, which also makes it done.",
             forms.Reply, "Receipt", lambda guest, form, to: guest.reply(to, **form.options())),
    Endpoint("POST", "/v1/mail", "Write to a recipient.",
             forms.Mail, "Receipt", lambda guest, form, _: guest.send(form.to, **form.options())),
)  # fmt: skip
