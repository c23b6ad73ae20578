"""Producers that keep to a timetable, retry until they are answered, and replay at random."""

import json
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException

from chaos.history import Event, group_of
from dingbus import Bus, DingbusError, TryAgain

_SHARE_REPLAYED = 0.05
_SECONDS_BETWEEN_SENDS = 0.1
_SECONDS_TO_GIVE_UP = 180


class Producer(ABC):
    """One stream of events. Each goes out only once those before it have been answered."""

    source: str
    largest_batch: int

    def __init__(self, recipient: str, rate: float, seed: int, backlog: int = 0) -> None:
        """It begins `backlog` events behind its timetable."""
        self.recipient = recipient
        self._backlog = backlog
        self.events: list[Event] = []
        self._rate = rate
        self._chance = random.Random(f"{seed}:{recipient}:{self.source}")

    @abstractmethod
    def send(self, events: Sequence[Event]) -> list[str | None] | None:
        """The message id that each was given, or None if they must be sent again."""

    def run(self, stop: threading.Event) -> None:
        start = time.time() - self._backlog / self._rate
        while not stop.is_set():
            sent = len(self.events)
            due = min(int((time.time() - start) * self._rate), sent + self.largest_batch)
            batch = [self._event(number, start) for number in range(sent, due)]
            replays = [
                self._chance.choice(self.events)
                for _ in batch
                if sent and self._chance.random() < _SHARE_REPLAYED
            ]
            if batch:
                self._send_until_answered([*batch, *replays])
                self.events += [each._replace(answered_at=time.time()) for each in batch]
            if len(batch) < self.largest_batch:
                stop.wait(_SECONDS_BETWEEN_SENDS)

    def _event(self, number: int, start: float) -> Event:
        return Event(
            self.recipient, self.source, str(number), start + number / self._rate, True, []
        )

    def _send_until_answered(self, events: Sequence[Event]) -> None:
        deadline = time.monotonic() + _SECONDS_TO_GIVE_UP
        while (ids := self.send(events)) is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.source} to {self.recipient} is never answered")
            time.sleep(_SECONDS_BETWEEN_SENDS)
        for event, message_id in zip(events, ids, strict=True):
            if message_id:
                event.receipts.append(message_id)


class Program(Producer):
    source = "program"
    largest_batch = 200

    def __init__(self, recipient: str, rate: float, seed: int, url: str, backlog: int = 0) -> None:
        super().__init__(recipient, rate, seed, backlog)
        self._bus = Bus(url)

    def send(self, events: Sequence[Event]) -> list[str | None] | None:
        common = {"recipient": self.recipient, "source": self.source}
        envelopes = [
            {
                **common,
                "event_id": each.event_id,
                "body": str(each.due),
                "group": group_of(self.recipient, each.event_id),
            }
            for each in events
        ]
        ids: list[str | None] = []
        try:
            for outcome in self._bus.emit_many(envelopes):
                if isinstance(outcome, DingbusError):
                    raise outcome
                ids.append(outcome.message_id)
        except TryAgain:
            return None
        return ids


class Webhook(Producer):
    source = "webhook"
    largest_batch = 1

    def __init__(self, recipient: str, rate: float, seed: int, port: int, token: str) -> None:
        super().__init__(recipient, rate, seed)
        self._connection = HTTPConnection("127.0.0.1", port, timeout=5)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def send(self, events: Sequence[Event]) -> list[str | None] | None:
        ids = []
        for event in events:
            headers = {**self._headers, "Idempotency-Key": event.event_id}
            payload = json.dumps({"due": str(event.due)}).encode()
            try:
                self._connection.request("POST", f"/{self.recipient}", payload, headers)
                response = self._connection.getresponse()
                answer = response.read()
            except (OSError, HTTPException):
                self._connection.close()
                return None
            if response.status in (429, 503):
                return None
            if response.status != 202:
                raise HTTPException(f"the ingress answered {response.status}: {answer!r}")
            [receipt] = json.loads(answer)["receipts"]
            ids.append(receipt.get("message_id"))
        return ids
