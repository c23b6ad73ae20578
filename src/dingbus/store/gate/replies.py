"""Turns the gate's terse replies into receipts, warnings and refusals."""

from typing import Any, TypeVar

from dingbus.errors import Conflict, DingbusError, Refused, TryAgain
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.receipt import Receipt
from dingbus.model.times import format_time, from_millis
from dingbus.store import ids
from dingbus.store.backend.failures import redis_full
from dingbus.store.backend.steps import Steps
from dingbus.store.recipients import directory

T = TypeVar("T")

_STRANDED = " has left mail waiting for longer than its alert_after"
_WARNINGS = {
    "paused": "{name} is paused: its mail waits until `dingbus recipient resume {name}`.",
    "no_worker": "No worker is alive on {detail}, the host of {name}{since}: "
    "the DING waits until `dingbus up` or `dingbus worker` runs there.",
    "no_listener": "Nobody is listening for {name}{since}: "
    "its mail waits until its {detail} session runs.",
    "failing": "The last DING to {name} failed: `dingbus doctor` says why.",
    "stranded": "{name}" + _STRANDED + "{since}: nobody may be reading it.",
    "held": "{name} holds new messages: this one waits for `dingbus approve {id}`.",
    "never_appears": "Message {id} expires before it can appear, so {name} will never see it. "
    "Send it as a new event with a later expires.",
    "differs": "This event was already stored with different content; the first was kept.",
}

_REFUSALS: dict[str, tuple[type[DingbusError], str]] = {
    "inbound_refused": (
        Refused,
        "{name} refuses new messages. Its owner can run "
        "`dingbus recipient add {name} --inbound accept`.",
    ),
    "source_not_allowed": (
        Refused,
        "{name} does not accept messages from {source}. Its owner can add an --allow pattern.",
    ),
    "inbox_full": (
        TryAgain,
        "{name} has {detail} unread messages, its limit. "
        "Try again once some are read, or raise its --max-unread.",
    ),
    "schedule_full": (
        TryAgain,
        "{name} has {detail} scheduled messages, the limit. Try again once some have appeared, "
        "or withdraw some of `dingbus ls {name} --scheduled`.",
    ),
    "mail_repeated": (
        TryAgain,
        "The same text went to {name} less than {detail}s ago (--mail-repeat-gap). "
        "It need not be sent again.",
    ),
    "mail_rate": (
        TryAgain,
        "{name} takes {detail} messages from one sender in 30s (--max-mail-burst). "
        "Wait, and say the rest in one message.",
    ),
    "mail_backlog": (
        TryAgain,
        "{name} has {detail} unread or scheduled messages from this sender (--max-mail-unread). "
        "Wait until it has read some.",
    ),
    "thread_too_long": (
        TryAgain,
        "This thread has had {detail} replies without a pause (--max-thread-replies). "
        "Stop replying, or wait 10 minutes.",
    ),
    "recipient_broken": (
        TryAgain,
        "The store cannot work on the inbox of {name} ({detail}). `dingbus doctor` has the fix.",
    ),
    "not_waiting": (Refused, "The message no longer waits to be forwarded."),
    "copy_is_gone": (Refused, "{name} already had this event, and its copy is gone."),
}


# Suggesting compares a name with every recipient's, so a batch gets only so many.
_MOST_SUGGESTED_FOR = 10
_ABSENT = ("unknown_recipient", "recipient_retired")


def read(
    envelope: ValidEnvelope, reply: list[Any], *, compares_content: bool = True
) -> Receipt | DingbusError | None:
    """A refusal of a recipient who is absent has no words until `explain_absences`."""
    code = reply[0]
    if code in (b"created", b"deduplicated", b"differs"):
        return _receipt(
            envelope, [*reply, code] if code == b"differs" and compares_content else reply
        )
    if code == b"new":
        return None
    refusal = _refusal(envelope, reply)
    identity = {key: envelope.get(key) for key in ("recipient", "source", "event_id")}
    refusal.details = {**identity, **refusal.details}
    return refusal


def explain_absences(outcomes: list[T]) -> Steps[list[T | Refused]]:
    """It looks each recipient up once, however many envelopes it was sent."""
    worded: dict[tuple[str, str], Refused] = {}
    explained: list[T | Refused] = list(outcomes)
    for index, outcome in enumerate(outcomes):
        if not (isinstance(outcome, Refused) and outcome.code in _ABSENT):
            continue
        key = code, name = outcome.code, outcome.details["recipient"]
        if key not in worded:
            if code == "recipient_retired":
                worded[key] = yield from directory.retired.steps(name)
            elif len(worded) < _MOST_SUGGESTED_FOR:
                worded[key] = yield from directory.unknown.steps(name)
            else:
                worded[key] = directory.unknown_but_near(name, [])
        details = {**outcome.details, **worded[key].details}
        explained[index] = Refused(code, worded[key].message, **details)
    return explained


def _receipt(envelope: ValidEnvelope, reply: list[Any]) -> Receipt:
    code, stored_id, lag, stored_name, *notes = reply
    message_id, name = stored_id.decode(), stored_name.decode()
    return Receipt(
        "created" if code == b"created" else "deduplicated",
        name,
        message_id,
        envelope["source"],
        envelope["event_id"],
        ids.time_of(message_id, lag),
        [word_warning(note, name, message_id) for note in notes],
    )


def _refusal(envelope: ValidEnvelope, reply: list[Any]) -> DingbusError:
    code, name = reply[0].decode(), envelope["recipient"]
    if code == "conflict":
        return _conflict(_receipt(envelope, reply))
    if code in _ABSENT:
        return Refused(code, "")
    if code == "redis_full":
        return redis_full()
    kind, wording = _REFUSALS[code]
    detail = reply[-1].decode() if isinstance(reply[-1], bytes) else f"{reply[-1]:,}"
    return kind(code, wording.format(name=name, source=envelope["source"], detail=detail))


def word_warning(note: bytes, name: str, message_id: str = "") -> str:
    """`note` is a kind, or a kind, a time (0 if there is none) and a detail."""
    kind, millis, detail, *_ = [*note.decode().split(" "), "", ""]
    since = f", since {format_time(from_millis(int(millis)))}" if int(millis or 0) else ""
    return _WARNINGS[kind].format(name=name, id=message_id, since=since, detail=detail)


def tells_of_other_mail(warning: str) -> bool:
    return _STRANDED in warning


def _conflict(first: Receipt) -> Conflict:
    receipt = first.to_json()
    return Conflict(
        "conflict",
        f"{first.recipient} already has event {first.event_id} from {first.source} with different "
        f"content: message {first.message_id}, accepted at {receipt['accepted_at']}. Use a new "
        "event id for a new event, or --on-conflict keep-first to count this as a repeat.",
        message_id=first.message_id,
        accepted_at=receipt["accepted_at"],
        receipt=receipt,
    )
