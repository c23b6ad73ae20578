"""The holder of a token, which acts as one recipient and learns nothing of any other's mail.

The store's scripts check whose a message is. What is left to do here is to keep hints, histories
and warnings from telling more than the messages do.
"""

from dataclasses import dataclass, replace
from typing import Any

from dingbus.errors import DingbusError, NoResult, RedisAway, Refused, TryAgain
from dingbus.model.message import Message, Trace
from dingbus.model.names import check_name, name_key
from dingbus.model.receipt import Receipt
from dingbus.model.route import Token
from dingbus.model.times import Duration, parse_wait
from dingbus.model.validation import checked
from dingbus.operations.mail import SECONDS_TO_WAIT
from dingbus.operations.parties import Party
from dingbus.store.backend.steps import Steps
from dingbus.store.delivery import explanations
from dingbus.store.gate.replies import tells_of_other_mail
from dingbus.store.inbox import changes, inbox
from dingbus.store.mail import mail
from dingbus.store.results import results

# Their details are the ids of messages in other inboxes.
_LINKS = ("inherited", "forwarded")
_NO_SUCH_ROUTE = ("unknown_route", "There is no such route that you may subscribe to.")
_UNFIT_SERVER = ("server_fault", "The server cannot use its Redis. Try again later.")
# The usual words of these name other recipients, their mail, or the server's insides.
_REWORDED = {
    "unknown_recipient": (Refused, "unknown_recipient", "There is no recipient {recipient}."),
    "recipient_retired": (Refused, "recipient_retired", "{recipient} is retired."),
    "unknown_message": (Refused, "unknown_message", "You have no message with this id."),
    "ding_failed": (NoResult, "ding_failed", "The message's DING ran out of attempts."),
    "message_gone": (NoResult, "message_gone", "The message is {state}, and has no result."),
    **dict.fromkeys(["unknown_route", "not_a_subscriber"], (Refused, *_NO_SUCH_ROUTE)),
    **dict.fromkeys(
        ["redis_login_refused", "redis_unsupported", "not_permitted", "invalid_url",
         "format_too_new", "recipient_broken"],
        (TryAgain, *_UNFIT_SERVER),
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Guest(Party):
    token: Token

    def trace(self, message_id: str) -> Steps[Trace]:
        """With its body and its result's. Of mail that it sent, it hears only what and when."""
        record = yield from inbox.shown_to.steps(message_id, self.name)
        found, is_own = record.trace, self._is_named(record.message.recipient)
        found.history = [
            fact if is_own and fact.what not in _LINKS else replace(fact, detail="")
            for fact in found.history
        ]
        if is_own and record.entry:
            yield from explanations.add_wait(found)
        found.message.body = yield from inbox.body.steps(found.message.id)
        if result := found.message.result:
            result.body = yield from results.body_shown_to.steps(found.message.id, self.name)
        return found

    def read(self, message_id: str, *, review: bool = False) -> Steps[Message]:
        return changes.change.steps("review" if review else "read", message_id, owner=self.name)

    def archive(self, message_id: str) -> Steps[Message]:
        return changes.change.steps("archive", message_id, owner=self.name)

    def send(self, to: str, **content: Any) -> Steps[Receipt]:
        self._check_may_mail(checked("to", check_name, to))  # A name, and never a folder.
        key, wait = content.pop("key", None), content.pop("wait", SECONDS_TO_WAIT)
        return _posted(mail.send.steps(to, self.name, key, content), wait)

    def reply(self, message_id: str, **content: Any) -> Steps[Receipt]:
        original = (yield from inbox.shown_to.steps(message_id, self.name)).message
        if sender := original.sender:
            self._check_may_mail(original.recipient if self._is_named(sender) else sender)
        key, wait = content.pop("key", None), content.pop("wait", SECONDS_TO_WAIT)
        return (yield from _posted(mail.reply.steps(original.id, self.name, key, content), wait))

    def who(self) -> Steps[list[str]]:
        yield from ()
        return list(self.token.recipients or ["You may write to anyone whose name you know."])

    def as_told(self, refusal: DingbusError) -> DingbusError:
        if isinstance(refusal, RedisAway):
            return RedisAway("The server cannot reach its Redis. Try again later.", refusal.code)
        if refusal.code == "conflict":  # Its receipt has warnings too.
            refusal.details["receipt"]["warnings"] = []
        if refusal.code not in _REWORDED:
            return refusal
        kind, code, words = _REWORDED[refusal.code]
        known = {"recipient": self.name, **refusal.details}
        own = {key: known[key] for key in ("source", "event_id") if key in known}
        return kind(code, words.format_map(known), **own)

    def _is_named(self, name: str) -> bool:
        return name_key(name) == name_key(self.name)

    def _check_may_mail(self, name: str) -> None:
        if not self.token.allows_recipient(name):
            raise not_allowed(f"send to {name}", "recipients")


def guest_of(token: Token) -> Guest | None:
    return Guest(token.acts_as, token) if token.acts_as else None


def discreet(receipt: Receipt) -> Receipt:
    warnings = [each for each in receipt.warnings if not tells_of_other_mail(each)]
    return replace(receipt, warnings=warnings)


def not_allowed(what: str, key: str) -> Refused:
    return Refused(
        "token_not_allowed", f"This token may not {what}. Its `{key}` in dingbus.toml can allow it."
    )


def _posted(post: Steps[Receipt], wait: Duration) -> Steps[Receipt]:
    """Without the warnings that waiting adds, which quote the recipient's handler."""
    seconds = checked("wait", parse_wait, wait)
    receipt = yield from post
    warnings = discreet(receipt).warnings
    return replace((yield from mail.await_delivery.steps(receipt, seconds)), warnings=warnings)
