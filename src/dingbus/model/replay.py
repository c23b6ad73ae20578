"""What a replay did with each message."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from dingbus.model import limits
from dingbus.model.names import check_identifier

# A dry run says `new` where a real one would say `created`.
Outcome = Literal["created", "new", "deduplicated", "skipped", "refused"]


@dataclass(slots=True)
class Replayed:
    """`replay_of` is the stored message. The rest is about its copy, or why there is none."""

    outcome: Outcome
    replay_of: str
    message_id: str | None
    recipient: str
    source: str
    event_id: str
    reason: str | None
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def check_key(key: str) -> str:
    if len(key.encode()) > limits.REPLAY_KEY_BYTES:
        raise ValueError(f"is over the limit of {limits.REPLAY_KEY_BYTES} bytes; shorten it")
    return check_identifier(key)


def event_id_for(key: str, original_id: str) -> str:
    return f"replay:{key}:{original_id}"
