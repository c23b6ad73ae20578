"""Sharing an inbox: taking messages for a while, keeping them, and giving them back.

A caller that names its `invocation` cannot disturb whoever has taken the message since.
"""

import os
from datetime import datetime
from typing import Any

from dingbus.model import limits
from dingbus.model.message import Message
from dingbus.model.times import Duration, parse_time, parse_timeout, parse_wait
from dingbus.model.validation import checked
from dingbus.store.backend.steps import Steps, operation
from dingbus.store.inbox import changes, notices


@operation
def take(
    name: str,
    invocation: str | None,
    *,
    started_at: datetime | str | None = None,
    lease: Duration = limits.LEASE_SECONDS,
    wait: Duration | None = None,
    **terms: Any,
) -> Steps[list[Message]]:
    """`next`."""
    return notices.take.steps(
        name,
        new_invocation() if invocation is None else invocation,
        started_at=None if started_at is None else checked("started_at", parse_time, started_at),
        lease=checked("lease", parse_lease, lease),
        wait=checked("wait", parse_wait, 0 if wait is None else wait),
        **{"may_repeat": invocation is not None, **terms},
    )


@operation
def extend(
    message_id: str, lease: Duration, *, invocation: str | None = None, owner: str | None = None
) -> Steps[Message]:
    seconds = checked("lease", parse_lease, lease)
    return changes.change.steps(
        "extend", message_id, lease=seconds, invocation=invocation, owner=owner
    )


@operation
def release(
    message_id: str, *, invocation: str | None = None, owner: str | None = None
) -> Steps[Message]:
    return changes.change.steps("release", message_id, invocation=invocation, owner=owner)


def new_invocation() -> str:
    return os.urandom(8).hex()


def to_json(taken: Message) -> dict[str, Any]:
    return {**taken.to_json(), "truncated": len(taken.body or b"") < taken.size}


def parse_lease(value: object) -> float:
    if (seconds := parse_timeout(value)) > limits.LONGEST_LEASE_DAYS * 86_400:
        raise ValueError(
            f"is at most {limits.LONGEST_LEASE_DAYS}d; `extend` keeps a message longer"
        )
    return seconds
