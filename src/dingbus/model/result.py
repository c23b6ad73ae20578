"""What came of the work that a message asked for."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dingbus.model import bodies
from dingbus.model.text import decode
from dingbus.model.times import format_time

Status = Literal["done", "failed"]


@dataclass(slots=True)
class Result:
    """`body` is None wherever the message's own is left out."""

    status: Status
    at: datetime
    size: int = 0
    body: bytes | None = None

    @property
    def text(self) -> str:
        """The body as UTF-8, with any other bytes spelled out."""
        return decode(self.body or b"")

    def to_json(self) -> dict[str, Any]:
        return {"status": self.status, "at": format_time(self.at), **bodies.shown(self.body)}
