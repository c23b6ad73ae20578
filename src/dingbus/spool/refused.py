"""Keeping what the gate will never take as it is, and telling somebody. Safe to repeat."""

import shlex
import time
from hashlib import blake2b

from dingbus import settings
from dingbus.errors import DingbusError
from dingbus.model.envelope import ValidEnvelope
from dingbus.model.text import counted
from dingbus.model.times import format_time, from_millis
from dingbus.spool.disk import SHARE_FOR_UNWANTED, Batch, SpoolDisk, to_line, unusable
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.maintenance import alerts

LOST_FIX = (
    "Have the producers send what they sent at that time again; a repeat does no harm. Check that "
    "the disk keeps what is synced. Then delete the note in spool/lost under the home there."
)


def keep(
    disk: SpoolDisk,
    store: Store,
    envelope: ValidEnvelope,
    refusal: DingbusError,
    *,
    limited: bool = False,
) -> None:
    """One alert a day covers all that one recipient refuses from one source for one reason."""
    name, source, event_id = envelope["recipient"], envelope["source"], envelope["event_id"]
    line = to_line({key: value for key, value in envelope.items() if key != "born"})
    group = _digest(f"{name.lower()}\0{source}\0{refusal.code}".encode())[:12]
    event = _digest(gate.gate_key(name, source, event_id))
    reason, host = f"{refusal.code}: {refusal.message}", settings.host()
    try:
        share = SHARE_FOR_UNWANTED if limited else None
        disk.add_refused(f"{group}-{event}", line, reason, share=share)
    except OSError as error:
        raise unusable(error) from None
    # Oldest first, or an alert's firing could supersede its resolution.
    resend = f"ls -tr {group}-*.jsonl | xargs cat | emit --batch && rm {group}-*"
    alerts.raise_alert(
        store,
        about=name,
        kind="refused",
        cause=f"{host}:{group}:{time.strftime('%F')}",
        subject=f"Event {event_id} from {source} was refused for {name}",
        body=f"Reason: {reason}\nIt is kept on {host}, as are any more like it. "
        f"Once the cause is fixed:\n(cd {shlex.quote(str(disk.refused))} && {resend})\n",
    )


def keep_damaged(
    disk: SpoolDisk, store: Store, recipient: str, line: bytes, damage: DingbusError
) -> None:
    digest = _digest(line)
    path = disk.add_refused(digest, line, f"{damage.code}: {damage}", share=None)
    subject = f"A spooled event for {recipient} is damaged"
    body = f"Reason: {damage}\nWhat is left of it is on {settings.host()}, in {path}\n"
    alerts.raise_alert(store, about=None, kind="refused", cause=digest, subject=subject, body=body)


def report_lost(disk: SpoolDisk, store: Store, recipient: str, batch: Batch, found: int) -> None:
    """A file's name says how many envelopes it held. Raises the alert if it now has fewer lines."""
    if found >= batch.envelopes:
        return
    host, lost = settings.host(), counted(batch.envelopes - found, "event")
    account = (
        f"A spool file on {host} was {'cut short' if found else 'empty'}. It has lost {lost} for "
        f"{recipient}, spooled at {format_time(from_millis(batch.number // 1_000_000))}."
    )
    name = f"{recipient}-{batch.number}"
    disk.add_lost(name, account)
    alerts.raise_alert(
        store,
        about=recipient,
        kind="spool",
        cause=f"{host}:lost:{name}",
        subject=f"The spool on {host} has lost {lost} for {recipient}",
        body=f"{account}\n{LOST_FIX}\n",
    )


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()
