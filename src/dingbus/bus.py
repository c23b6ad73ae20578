"""The public Python face. Each method checks its arguments and makes one call to the store."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from dingbus.errors import DingbusError, InvalidInput
from dingbus.model.envelope import Envelope, OnConflict, Priority, ValidEnvelope, validate
from dingbus.model.message import Message, Receipt, Trace
from dingbus.model.times import Duration, parse_duration, parse_time, parse_wait
from dingbus.model.validation import checked
from dingbus.store.backend.store import Store
from dingbus.store.gate import gate
from dingbus.store.inbox import changes, inbox, notices, waits
from dingbus.store.mail import mail
from dingbus.store.maintenance import sweep

if TYPE_CHECKING:
    import redis

SECONDS_MAIL_WAITS = 1.5


class Bus:
    """One bus: the configured one, the one at a URL, or the one behind a Redis client.

    It connects on first use and may be shared between threads. A duration is a string such as
    `"10m"`, a number of seconds or a timedelta. Refusals are subclasses of `DingbusError`.
    """

    def __init__(self, url_or_client: "str | redis.Redis | None" = None, /) -> None:
        if url_or_client is None or isinstance(url_or_client, str):
            self._store = Store.open(url_or_client)
        else:
            self._store = Store(url_or_client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def emit(
        self,
        recipient: str,
        body: str | bytes = b"",
        *,
        source: str,
        event_id: str,
        subject: str = "",
        priority: Priority = "normal",
        expires: Duration | None = None,
        supersede: str | None = None,
        no_wake: bool = False,
        on_conflict: OnConflict = "refuse",
        wait: Duration | None = None,
    ) -> Receipt:
        """Store one event, once. With `wait`, also wait that long for its DING."""
        envelope: dict[str, Any] = {
            "recipient": recipient,
            "source": source,
            "event_id": event_id,
            "subject": subject,
            "body": body,
        }
        options = (priority, expires, supersede, no_wake, on_conflict)
        if options != ("normal", None, None, False, "refuse"):
            names = ("priority", "expires", "supersede", "no_wake", "on_conflict")
            envelope.update(zip(names, options, strict=True))
        seconds = None if wait is None else checked("wait", parse_wait, wait)
        return self._after_ding(gate.accept(self._store, validate(envelope)), seconds)

    def emit_many(
        self, envelopes: Iterable[Envelope | Mapping[str, Any]]
    ) -> list[Receipt | DingbusError]:
        """A receipt or a refusal for each envelope, in order. Raises only when Redis is away."""
        return gate.accept_valid(self._store, map(_valid_or_refusal, envelopes))

    def send(
        self,
        to: str,
        body: str | bytes = b"",
        *,
        sender: str,
        subject: str = "",
        key: str | None = None,
        priority: Priority = "normal",
        expires: Duration | None = None,
        no_wake: bool = False,
        wait: Duration = SECONDS_MAIL_WAITS,
    ) -> Receipt:
        """Mail from one recipient to another. With a `key`, sending again makes no second copy."""
        seconds = checked("wait", parse_wait, wait)
        content = _content(subject, body, priority, expires, no_wake)
        return mail.await_delivery(
            self._store, mail.send(self._store, to, sender, key, content), seconds
        )

    def reply(
        self,
        message_id: str,
        body: str | bytes = b"",
        *,
        sender: str,
        subject: str = "",
        key: str | None = None,
        priority: Priority = "normal",
        expires: Duration | None = None,
        no_wake: bool = False,
        wait: Duration = SECONDS_MAIL_WAITS,
    ) -> Receipt:
        """Answer mail, in its thread."""
        seconds = checked("wait", parse_wait, wait)
        content = _content(subject, body, priority, expires, no_wake)
        return mail.await_delivery(
            self._store, mail.reply(self._store, message_id, sender, key, content), seconds
        )

    def ls(
        self,
        recipient: str,
        *,
        unread: bool = False,
        archive: bool = False,
        all: bool = False,
        source: str | None = None,
        event_id: str | None = None,
        limit: int | None = None,
    ) -> list[Message]:
        """What is neither archived nor gone, oldest first and without bodies."""
        folders = inbox.choose_folders(unread=unread, archive=archive, everything=all)
        if limit is not None and limit < 0:
            raise InvalidInput("invalid_input", "limit: must not be negative.")
        sweep.step(self._store)
        return list(
            inbox.messages(
                self._store, recipient, folders, source=source, event_id=event_id, limit=limit
            )
        )

    def read(self, message_id: str) -> Message:
        """The message with its body. It counts as read from now on."""
        return changes.change(self._store, "read", message_id)

    def archive(self, message_id: str) -> Message:
        return changes.change(self._store, "archive", message_id)

    def withdraw(self, message_id: str) -> Message:
        """Take back a message that nobody has read."""
        return changes.change(self._store, "withdraw", message_id)

    def retry(self, message_id: str) -> Message:
        """Put an unread message at the end of its recipient's line, for another DING."""
        return changes.change(self._store, "retry", message_id)

    def retry_failed(self, recipient: str) -> int:
        """`retry` each unread message whose DING failed, and say how many."""
        return sum(1 for _ in changes.retry_failed(self._store, recipient))

    def approve(self, message_id: str) -> Message:
        """Let a held message through."""
        return changes.change(self._store, "approve", message_id)

    def decline(self, message_id: str) -> Message:
        """Turn a held message away. It becomes unavailable, and its sender is told."""
        message = changes.change(self._store, "decline", message_id)
        sweep.step(self._store)
        return message

    def thread(self, message_id: str) -> list[Message]:
        """The whole conversation that a message is part of, oldest first."""
        return inbox.thread(self._store, message_id)

    def trace(self, message_id: str) -> Trace:
        """The message (`.message`) and what became of it (`.history`)."""
        sweep.step(self._store)
        return inbox.trace(self._store, message_id)

    def purge(self, recipient: str, *, older_than: Duration) -> int:
        """Delete archived and gone messages, and say how many. Their receipts stay."""
        seconds = checked("older_than", parse_duration, older_than)
        sweep.step(self._store)
        return changes.purge(self._store, recipient, seconds)

    def wait(self, recipient: str, *, timeout: Duration | None = None) -> list[Message]:
        """The oldest unread messages as soon as there are any, or none on a time-out.

        It marks nothing, and stops at 1,000 messages or once their bodies reach 32 MiB.
        """
        seconds = None if timeout is None else checked("timeout", parse_wait, timeout)
        return list(waits.wait_for_unread(self._store, recipient, seconds, is_bounded=True))

    def next(
        self,
        recipient: str,
        *,
        invocation: str,
        started_at: datetime | str | None = None,
        limit: int = notices.DEFAULT_LIMIT,
        max_chars: int = notices.DEFAULT_MAX_CHARS,
    ) -> list[Message]:
        """Admit waiting messages to one turn of an agent. The same invocation gets the same set."""
        latest = None if started_at is None else checked("started_at", parse_time, started_at)
        sweep.step(self._store)
        return notices.take(
            self._store, recipient, invocation, started_at=latest, limit=limit, max_chars=max_chars
        )

    # Declaring loads pydantic's models, which a producer should not have to wait for.

    def add_recipient(self, name: str, **options: Any) -> None:
        """Create a recipient, or change the options given: those of `dingbus recipient add`."""
        from dingbus.store.recipients import recipients

        recipients.add(self._store, name, options)

    def add_source(self, name: str, **options: Any) -> None:
        """Declare a source, with the keys of its table in `dingbus.toml`.

        The options are its whole declaration. Declaring it again never fires it or postpones it.
        """
        from dingbus.store.sources import declarations

        declarations.add(self._store, name, options)

    def _after_ding(self, receipt: Receipt, seconds: float | None) -> Receipt:
        if seconds is not None:
            waits.wait_for_dings(self._store, [receipt], seconds)
        return receipt


def _valid_or_refusal(envelope: Mapping[str, Any]) -> ValidEnvelope | DingbusError:
    try:
        return validate(envelope)
    except DingbusError as refusal:
        return refusal


def _content(
    subject: str, body: str | bytes, priority: Priority, expires: Duration | None, no_wake: bool
) -> dict[str, Any]:
    return {
        "subject": subject,
        "body": body,
        "priority": priority,
        "expires": expires,
        "no_wake": no_wake,
    }
