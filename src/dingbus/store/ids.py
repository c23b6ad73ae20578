"""A message's id is a time in microseconds. Its lag is the milliseconds by which it runs ahead."""

from datetime import datetime

from dingbus.model.times import from_millis, to_millis


def time_of(message_id: str, lag: str | bytes | int) -> datetime:
    return from_millis(int(message_id, 16) // 1000 - int(lag or 0))


def lag_of(message_id: str, created_at: datetime) -> str:
    return str(int(message_id, 16) // 1000 - to_millis(created_at) or "")
