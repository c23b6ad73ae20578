"""Every refusal has a stable code, an exit status, and a message with the cause and the fix."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

__all__ = [
    "Conflict", "DingbusError", "InvalidInput", "NoResult", "NotNow", "RedisAway", "Refused",
    "TryAgain",
]  # fmt: skip

T = TypeVar("T")


class DingbusError(Exception):
    """The base of every refusal. `code` is stable; the wording is not."""

    exit_status: ClassVar[int] = 1

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        return {"error": self.code, "message": self.message, **self.details}


class InvalidInput(DingbusError):
    """The request is wrong in itself."""

    exit_status = 2


class Refused(DingbusError):
    """Nobody would get the message, or the thing named does not exist."""

    exit_status = 3


class Conflict(DingbusError):
    """This source and event id were already used with different content."""

    exit_status = 4


class TryAgain(DingbusError):
    """Redis is away or full, or a limit holds for now. The same call may succeed later."""

    exit_status = 75


class RedisAway(TryAgain):
    """No answer came, so a write may or may not have happened."""

    def __init__(self, message: str, code: str = "redis_away") -> None:
        super().__init__(code, message)


class NoResult(DingbusError):
    """A wait for a result ended without one: `timed_out`, `ding_failed` or `message_gone`."""


class NotNow(Exception):
    """Raised by a handler to have its DING again shortly, without using up an attempt."""


def or_refusal(check: Callable[..., T], *arguments: Any) -> T | DingbusError:
    """For one item of many, whose refusal takes its place and stops no other."""
    try:
        return check(*arguments)
    except DingbusError as refusal:
        return refusal
