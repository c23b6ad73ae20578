"""Passing on a retired recipient's waiting messages. Anyone may resume this after a crash."""

from dingbus.envelope import ValidEnvelope
from dingbus.errors import DingbusError, Refused, TryAgain
from dingbus.message import WAITING, Message, asks_for_ding
from dingbus.store import changes, gate, inbox, records
from dingbus.store.connection import Store
from dingbus.store.directory import Directory
from dingbus.times import to_millis

_STEP = 200


def pass_on_mail(store: Store, name: str) -> None:
    while store.run("close_inbox", name, _STEP) >= 0:
        directory = Directory(store)
        if not (directory.find(name) or {}).get("successor"):
            continue
        heir = directory.heir_of(name)
        for message in inbox.messages(store, name, WAITING, limit=_STEP):
            if not _forward(store, message, heir):
                return


def _forward(store: Store, message: Message, heir: str | None) -> bool:
    """False if the successor cannot take it yet, in which case the rest wait behind it."""
    retired = f"{message.recipient} retired"
    try:
        if heir is None:
            changes.change(store, "abandon", message.id, f"{retired}, and so did its successor")
            return True
        [outcome] = gate.admit_each(store, [_copy_for(store, message, heir)])
        if isinstance(outcome, DingbusError):
            if isinstance(outcome, TryAgain) or outcome.code == "recipient_retired":
                return False
            changes.change(store, "abandon", message.id, f"{retired}. {outcome.message}")
    except Refused as refusal:
        if refusal.code != "unknown_message":  # Another process forwarded and purged it.
            raise
    return True


def _copy_for(store: Store, message: Message, heir: str) -> ValidEnvelope:
    stored = inbox.stored_form(store, message.id)
    deadline = message.expires_at
    return {
        "recipient": heir,
        "source": message.source,
        "event_id": message.event_id,
        "subject": message.subject,
        "body": inbox.body(store, message.id) or b"",
        "priority": message.priority,
        "expires": (deadline - message.created_at).total_seconds() if deadline else None,
        "supersede": records.supersede_key_of(stored),
        "no_wake": not asks_for_ding(records.trace_from(stored)),
        "born": to_millis(message.created_at),
        "thread": message.thread,
        "forward_of": message.id,
    }
