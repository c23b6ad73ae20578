"""A delivery job's one conversation with Redis: `delivery/cycle.lua`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dingbus.model.message import Message
from dingbus.model.recipient import Recipient
from dingbus.store import keys, records
from dingbus.store.backend.steps import Script, Steps, Word, command, operation, script
from dingbus.store.delivery import rulings
from dingbus.store.recipients import recipients

LEASE_SECONDS = 4
LONGEST_WAIT_SECONDS = 3600


@dataclass(slots=True)
class Lease:
    """The sole right to DING one recipient, or one of its lanes, with the messages at the head."""

    recipient: Recipient
    token: str
    batch: int  # How many messages it could have held.
    messages: list[Message]
    # For a coalesced DING: how many are unread, and the oldest of them.
    unread: int = 0
    oldest: Sequence[Message] = ()
    watermark: str = ""  # If the DING stands for more than `messages`: the queue's last entry.
    lane: str = ""
    is_turn: bool = False  # Its one DING is a turn of an agent that the worker starts.
    is_plain: bool = False  # It came the short way, as its acknowledgement probably will.

    @property
    def name(self) -> str:
        return f"{self.recipient.key}\x1f{self.lane}" if self.lane else self.recipient.key

    @property
    def is_one_ding(self) -> bool:
        """Whether one DING stands for all its messages."""
        return not self.is_plain and (self.is_turn or self.recipient.coalesced)


@dataclass(slots=True)
class Report:
    """How a lease ended. Messages in neither list were not started, and stay in the queue."""

    lease: Lease
    delivered: list[str] = field(default_factory=list)
    undelivered: list[str] = field(default_factory=list)
    reason: str = ""
    deferred: bool = False
    is_final: bool = False  # No further attempt could succeed.
    wait: float = 0
    next_batch: int = 1
    outputs: dict[str, bytes] = field(default_factory=dict)  # By id: the bodies of their results.

    def to_json(self) -> dict[str, Any]:
        document = {
            "recipient": self.lease.recipient.key,
            "token": self.lease.token,
            "marked": len(self.lease.messages) if self.lease.is_one_ding else 1,
            "delivered": self.delivered,
            "next_batch": self.next_batch,
        }
        if self.lease.is_plain:
            document["is_plain"] = True
        if self.lease.lane:
            document |= {"name": self.lease.name, "lane": self.lease.lane}
        if self.lease.is_turn:
            document["is_turn"] = True
        if self.delivered and self.lease.watermark:
            document["watermark"] = self.lease.watermark
        if self.undelivered:
            document["undelivered"] = self.undelivered
            document["reason"] = self.reason
            document["deferred"] = self.deferred
            document["is_final"] = self.is_final
            document["wait"] = round(self.wait * 1000)
        return document


@dataclass(slots=True)
class Cycle:
    leases: list[Lease]
    lost: list[str]  # The names of leases that another job has taken over.
    next_due_in: float | None


def new_token() -> str:
    return os.urandom(8).hex()


@operation
def cycle(
    host: str,
    *,
    room: int,
    reports: Sequence[Report] = (),
    renew: Mapping[str, str] | None = None,
    doorbell_seconds: float = 0,
    token: str = "",
    unanswered: Sequence[str] = (),
) -> Steps[Cycle]:
    """Acknowledge `reports`, renew leases, and take up to `room` new ones.

    With `doorbell_seconds`, Redis first waits that long for a ring. The cycle is already queued
    behind that wait, so it shares one fsync with the write that rang. What was leased under an
    `unanswered` token is freed first. If wake policies must be asked, a second script brings
    their rulings.
    """
    token = token or new_token()
    if len(reports) > 1 and sum(map(_size_of, reports)) > keys.MOST_IN_A_CYCLE:
        half = len(reports) // 2
        lost = (yield from cycle.steps(host, room=0, reports=reports[:half])).lost
        rest = reports[half:]
        last = yield from cycle.steps(
            host, room=room, reports=rest, renew=renew, token=token, unanswered=unanswered
        )
        return Cycle(last.leases, lost + last.lost, last.next_due_in)

    def run(room: int, reports: list[Any], *rest: Word, behind: Sequence[Word] = ()) -> Script:
        arguments = (host, token, room, LEASE_SECONDS * 1000, json.dumps(reports), *rest)
        return Script("delivery/cycle", arguments, behind)

    ring = ("BLPOP", keys.DOORBELL + host, max(doorbell_seconds, 0.01)) if doorbell_seconds else ()
    leases, lost, wait, questions = yield run(
        room,
        [each.to_json() for each in reports],
        json.dumps(renew or {}),
        " ".join(unanswered),
        *(word for each in reports for pair in each.outputs.items() for word in pair),
        behind=ring,
    )
    if questions:
        answers = [_answer(token, *each) for each in questions]
        allowed, _, wait, _ = yield run(0, answers, "{}", "")
        leases += allowed
    return Cycle(
        [_lease(token, taken) for taken in leases],
        [key.decode() for key in lost],
        wait / 1000 if wait >= 0 else None,
    )


@operation
def ring_if_due(host: str) -> Steps[None]:
    yield from script("delivery/ring", host, LEASE_SECONDS * 1000)


def queue_name(host: str) -> str:
    return keys.DELIVERY_QUEUE_NAME + host


def standing_job_id(host: str) -> str:
    # As in lua/queue.lua. RQ allows no dot in an id.
    return queue_name(host).replace(".", "_")


@operation
def secret_variables() -> Steps[set[str]]:
    return {name.decode() for name in (yield from command("SMEMBERS", keys.SECRETS))}


@operation
def declare_secret_variables(names: Sequence[str]) -> Steps[None]:
    if names:
        yield from command("SADD", keys.SECRETS, *names)


def _answer(token: str, key: bytes, limit: int, room: int, question: list[bytes]) -> dict[str, Any]:
    ruling = rulings.rule_on(question).to_json()
    return {
        "recipient": key.decode(),
        "token": token,
        "limit": limit,
        "room": room,
        "ruling": ruling,
    }


def _size_of(report: Report) -> int:
    # Recording a failure takes several times the work.
    kilobytes = sum(map(len, report.outputs.values())) // 1024 if report.outputs else 0
    size = len(report.delivered) + 4 * len(report.undelivered) + kilobytes
    return size if report.lease.is_plain else 2 * size + 4


def _lease(token: str, taken: list[Any]) -> Lease:
    declaration, batch, stored, bodies, *rest = taken
    recipient = recipients.parse(declaration)
    if not rest:  # From the short way: ids and contents.
        messages = list(map(records.untouched_message, stored, bodies))
        messages[0].delivery, messages[0].attempts = "attempted", 1
        return Lease(recipient, token, batch, messages, is_plain=True)
    summary, *of_lane = rest
    if not summary:
        lane, is_turn = of_lane or (b"", False)
        messages = list(map(records.message_from, stored, bodies))
        return Lease(recipient, token, batch, messages, lane=lane.decode(), is_turn=bool(is_turn))
    unread, listed, watermark = summary
    messages, oldest = (list(map(records.message_from, each)) for each in (stored, listed))
    return Lease(recipient, token, batch, messages, unread, oldest, (watermark or b"").decode())
