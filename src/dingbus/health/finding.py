"""What a check found."""

from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["ok", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    """Only a fault makes `doctor` fail. `fix` is a sentence, and `command` can be pasted."""

    check: str
    outcome: Outcome
    message: str
    fix: str = ""
    command: str = ""
    recipient: str | None = None
    source: str | None = None
    host: str | None = None
    message_id: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value}
