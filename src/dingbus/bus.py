"""The public Python face.

Each method returns one run of one operation, and nothing else, so that `AsyncBus` can borrow it.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from dingbus.errors import DingbusError
from dingbus.model import limits
from dingbus.model.envelope import Body, Envelope, EnvelopeOptions, OnConflict, Priority
from dingbus.model.message import Message, Trace
from dingbus.model.receipt import Receipt
from dingbus.model.replay import Replayed
from dingbus.model.result import Result
from dingbus.model.selection import Filters
from dingbus.model.status import Status
from dingbus.model.times import Duration
from dingbus.model.wake_forecast import Forecast
from dingbus.operations import events, finding, leases, mail, messages, purging, results
from dingbus.operations.consumer import Consumer
from dingbus.runtime.periodic import every
from dingbus.spool.outcome import Outcome, Spooled
from dingbus.spool.submitter import Policy, Submitter
from dingbus.store.backend.steps import count_of, discarded, items_of, next_page
from dingbus.store.backend.store import Store
from dingbus.store.inbox import notices

if TYPE_CHECKING:
    import redis

    from dingbus.model.expectation import Expectation
    from dingbus.model.subscription import Subscription

_Envelopes = Iterable[Envelope | Mapping[str, Any]]


class _EmitOptions(EnvelopeOptions, total=False):
    """For the overloads, by which only a caller who spools has to reckon with `Spooled`."""

    wait: Duration | None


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
        self._submitter = Submitter(Policy(spools=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @overload
    def emit(
        self, recipient: str, body: Body = b"", *, source: str, event_id: str,
        spool: Literal[False] = False, **options: Unpack[_EmitOptions],
    ) -> Receipt: ...  # fmt: skip
    @overload
    def emit(
        self, recipient: str, body: Body = b"", *, source: str, event_id: str,
        spool: bool, **options: Unpack[_EmitOptions],
    ) -> Receipt | Spooled: ...  # fmt: skip
    def emit(
        self,
        recipient: str,
        body: Body = b"",
        *,
        source: str,
        event_id: str,
        subject: str = "",
        priority: Priority = "normal",
        delay: Duration | None = None,
        at: datetime | str | None = None,
        expires: Duration | datetime | None = None,
        group: str | None = None,
        supersede: str | None = None,
        no_wake: bool = False,
        on_conflict: OnConflict = "refuse",
        wait: Duration | None = None,
        spool: bool = False,
    ) -> Receipt | Spooled:
        """Store one event, once. With `wait`, also wait that long for its DING.

        With `spool`, it goes to this host's disk if Redis is away.
        """
        fields = {
            "body": body, "source": source, "event_id": event_id, "subject": subject,
            "priority": priority, "delay": delay, "at": at, "expires": expires, "group": group,
            "supersede": supersede, "no_wake": no_wake, "on_conflict": on_conflict,
        }  # fmt: skip
        via = self._submitter if spool else None
        return events.emit_to_one(self._store, recipient, fields, via=via, wait=wait)

    @overload
    def emit_many(
        self, envelopes: _Envelopes, *, spool: Literal[False] = False
    ) -> list[Receipt | DingbusError]: ...
    @overload
    def emit_many(self, envelopes: _Envelopes, *, spool: bool) -> list[Outcome]: ...
    def emit_many(self, envelopes: _Envelopes, *, spool: bool = False) -> Sequence[Outcome]:
        """A receipt or a refusal for each envelope, in order. Raises only when Redis is away.

        With `spool`, they then go to this host's disk instead.
        """
        return events.emit_many(self._store, envelopes, via=self._submitter if spool else None)

    def send(
        self,
        to: str,
        body: Body = b"",
        *,
        sender: str,
        subject: str = "",
        key: str | None = None,
        priority: Priority = "normal",
        delay: Duration | None = None,
        at: datetime | str | None = None,
        expires: Duration | datetime | None = None,
        group: str | None = None,
        no_wake: bool = False,
        wait: Duration = mail.SECONDS_TO_WAIT,
    ) -> Receipt:
        """Mail from one recipient to another. With a `key`, sending again makes no second copy."""
        return mail.send(
            self._store, to, body=body, sender=sender, subject=subject, key=key,
            priority=priority, delay=delay, at=at, expires=expires, group=group, no_wake=no_wake,
            wait=wait,
        )  # fmt: skip

    def reply(
        self,
        message_id: str,
        body: Body = b"",
        *,
        sender: str,
        subject: str = "",
        key: str | None = None,
        priority: Priority = "normal",
        delay: Duration | None = None,
        at: datetime | str | None = None,
        expires: Duration | datetime | None = None,
        group: str | None = None,
        no_wake: bool = False,
        wait: Duration = mail.SECONDS_TO_WAIT,
    ) -> Receipt:
        """Answer mail, in its thread. From its recipient, that is also `done`, as for an event."""
        return mail.reply(
            self._store, message_id, body=body, sender=sender, subject=subject, key=key,
            priority=priority, delay=delay, at=at, expires=expires, group=group, no_wake=no_wake,
            wait=wait,
        )  # fmt: skip

    def ls(
        self,
        recipient: str | None = None,
        *,
        unread: bool = False,
        scheduled: bool = False,
        archive: bool = False,
        all: bool = False,
        failed: bool = False,
        source: str | None = None,
        event_id: str | None = None,
        group: str | None = None,
        since: Duration | datetime | None = None,
        until: Duration | datetime | None = None,
        grep: str | None = None,
        limit: int | None = None,
    ) -> list[Message]:
        """What is held, unread or read, oldest first and without bodies.

        With no recipient, in all inboxes. `failed` includes what is archived.
        """
        return self._store.run(finding.ls.steps(recipient, Filters(
            unread=unread, scheduled=scheduled, archive=archive, all=all, failed=failed,
            source=source, event_id=event_id, group=group, since=since, until=until, grep=grep,
            limit=limit,
        )))  # fmt: skip

    def tail(
        self,
        recipient: str | None = None,
        *,
        since: Duration | datetime | None = None,
        source: str | None = None,
        group: str | None = None,
        grep: str | None = None,
    ) -> Iterator[Message]:
        """Each message that comes from now on, without its body, for ever. It marks nothing."""
        pages = finding.tail.pages(
            recipient, Filters(since=since, source=source, group=group, grep=grep)
        )
        self._store.run(next_page(pages))  # So that "now" is this call, not the first iteration.
        return items_of(self._store, pages)

    def replay(
        self,
        recipient: str,
        *,
        key: str,
        to: str | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Replayed]:
        """Make new messages from stored ones, archived ones included: once for each `key`."""
        return self._store.run(
            finding.replay.steps(recipient, filters, key=key, to=to, dry_run=dry_run)
        )

    def read(self, message_id: str) -> Message:
        """The message with its body. It counts as read, as with `dingbus read`."""
        return messages.read(self._store, message_id)

    def archive(self, message_id: str) -> Message:
        return messages.change(self._store, "archive", message_id)

    def done(self, message_id: str, body: Body = b"") -> Message:
        """Give a message its result, and archive it. The first result stands."""
        return results.finish(self._store, message_id, "done", body)

    def fail(self, message_id: str, body: Body = b"") -> Message:
        """As `done`, for work that failed and is not to be tried again."""
        return results.finish(self._store, message_id, "failed", body)

    def result(self, message_id: str, *, timeout: Duration | None = None) -> Result:
        """Wait for a message's result, whose `status` is done or failed.

        Raises `NoResult` at the time-out, if the DING ran out of attempts, or if it is gone.
        """
        return results.result(self._store, message_id, timeout)

    def withdraw(self, message_id: str) -> Message:
        """Take back a message that nobody has read."""
        return messages.change(self._store, "withdraw", message_id)

    def retry(self, message_id: str) -> Message:
        """Put an unread message at the end of its recipient's queue, for another DING."""
        return messages.change(self._store, "retry", message_id)

    def retry_failed(self, recipient: str) -> int:
        """`retry` each unread message whose DING failed, and say how many."""
        return messages.retry_failed(self._store, recipient)

    def approve(self, message_id: str) -> Message:
        """Let a held message through."""
        return messages.change(self._store, "approve", message_id)

    def decline(self, message_id: str) -> Message:
        """Turn a held message away. It becomes unavailable, and its sender is told."""
        return messages.change(self._store, "decline", message_id)

    def thread(self, message_id: str) -> list[Message]:
        """The whole conversation that a message is part of, oldest first."""
        return messages.thread(self._store, message_id)

    def trace(self, message_id: str) -> Trace:
        """The message (`.message`) and what became of it (`.history`)."""
        return messages.trace(self._store, message_id)

    def purge(
        self, recipient: str, *, older_than: Duration | None = None, read: bool = False
    ) -> int:
        """Delete archived and gone messages, and say how many. Their receipts stay.

        With `read` the read ones go too, and `older_than` may be left out.
        """
        return self._store.run(count_of(purging.purge.pages(recipient, older_than, read=read)))

    def wait(self, recipient: str, *, timeout: Duration | None = None) -> list[Message]:
        """The oldest unread messages as soon as there are any, or none on a time-out.

        It marks nothing, and stops at 1,000 messages or once their bodies reach 32 MiB.
        """
        return self._store.run(messages.wait.steps(recipient, timeout, is_bounded=True))

    def next(
        self,
        recipient: str,
        *,
        invocation: str,
        started_at: datetime | str | None = None,
        limit: int = notices.DEFAULT_LIMIT,
        max_chars: int = notices.DEFAULT_MAX_CHARS,
        lease: Duration = limits.LEASE_SECONDS,
        wait: Duration | None = None,
    ) -> list[Message]:
        """Hand waiting messages to one turn of an agent. The same invocation gets the same set.

        No other gets them during the `lease`. With `wait`, it waits that long for one.
        """
        return leases.take(
            self._store, recipient, invocation, started_at=started_at, limit=limit,
            max_chars=max_chars, lease=lease, wait=wait,
        )  # fmt: skip

    def consume(
        self, recipient: str, *, lease: Duration = "1m", wait: Duration | None = None
    ) -> Generator[Message, None, None]:
        """Take one message at a time, and renew its lease while the loop's body runs.

        One that is left without a result is released. With `wait`, the loop ends when nothing has
        come for that long.
        """
        consumer, run = Consumer(recipient, lease, wait), self._store.run
        try:
            with every(consumer.seconds_between_renewals, lambda: run(consumer.renew())):
                while message := run(consumer.take()):
                    yield message
                    run(consumer.let_go())
        finally:
            run(consumer.let_go())

    def extend(
        self,
        message_id: str,
        *,
        lease: Duration = limits.LEASE_SECONDS,
        invocation: str | None = None,
    ) -> Message:
        """Keep a taken message that long from now; with `invocation`, only if it is its taker."""
        return leases.extend(self._store, message_id, lease, invocation=invocation)

    def release(self, message_id: str, *, invocation: str | None = None) -> Message:
        """Give back a taken or a read message. It is unread and free again, and gets a DING."""
        return leases.release(self._store, message_id, invocation=invocation)

    # The rest load pydantic's models or CEL, which a producer should not have to wait for.

    def subscribe(
        self,
        route: str,
        recipient: str,
        *,
        where: str,
        until: str | None = None,
        expires: Duration | datetime | None = None,
        group: str | None = None,
    ) -> "Subscription":
        """Have the route's events that meet the CEL expression `where` sent to the recipient.

        One that meets `until` too is the last. It is in force when this returns.
        """
        from dingbus.operations import subscriptions

        return subscriptions.subscribe(
            self._store, route, recipient, where=where, until=until, expires=expires, group=group
        )

    def subscriptions(self, recipient: str | None = None) -> "list[Subscription]":
        """A recipient's, or everyone's, oldest first."""
        from dingbus.operations import subscriptions

        return subscriptions.ls(self._store, recipient)

    def unsubscribe(self, subscription_id: str) -> "Subscription":
        """End a subscription. The messages that it made stay."""
        from dingbus.operations import subscriptions

        return subscriptions.unsubscribe(self._store, subscription_id)

    def add_recipient(self, /, name: str, **options: Any) -> None:
        """Create a recipient, or change the options given: those of `dingbus recipient add`."""
        from dingbus.operations import recipients

        return self._store.run(discarded(recipients.add.steps(name, options)))

    def wakes(
        self, /, recipient: str, *, since: Duration | datetime = "7d", **options: Any
    ) -> Forecast:
        """How often it would have woken for its stored messages. It changes nothing.

        `debounce`, `max_delay`, `max_wakes`, `quiet` and `tz` take the place of its own.
        """
        from dingbus.operations import wakes

        return wakes.forecast(self._store, recipient, since, options)

    def pause(self, recipient: str) -> None:
        """Stop its DINGs. Messages are still accepted."""
        from dingbus.operations import recipients

        return self._store.run(discarded(recipients.set_status.steps(recipient, "paused")))

    def resume(self, recipient: str) -> None:
        """Let its DINGs go on."""
        from dingbus.operations import recipients

        return self._store.run(discarded(recipients.set_status.steps(recipient, "active")))

    def retire(self, recipient: str, *, successor: str | None = None) -> None:
        """Refuse new messages for it. The unread go to the successor, or become unavailable."""
        from dingbus.operations import recipients

        return self._store.run(discarded(recipients.retire.steps(recipient, successor)))

    def restore(self, recipient: str) -> None:
        """Bring a retired recipient back, with its receipts."""
        from dingbus.operations import recipients

        return self._store.run(discarded(recipients.restore.steps(recipient)))

    def add_source(self, /, name: str, **options: Any) -> None:
        """Declare a source, with the keys of its table in `dingbus.toml`.

        The options are its whole declaration. Declaring it again never fires it or postpones it.
        """
        from dingbus.store.sources import declarations

        return self._store.run(discarded(declarations.add.steps(name, options)))

    def add_expectation(self, /, name: str, **options: Any) -> None:
        """Expect a message by each deadline. The options are those of `dingbus expect add`.

        They are its whole declaration. Declaring the same again changes nothing.
        """
        from dingbus.store.expectations import declarations

        return self._store.run(discarded(declarations.add.steps(name, options)))

    def expectations(self) -> "list[Expectation]":
        """All of them by name, each with its `state`: waiting, met or overdue."""
        from dingbus.store.expectations import looks

        return looks.judge_all(self._store)

    def remove_expectation(self, name: str) -> None:
        """Stop expecting it. Its alerts stay."""
        from dingbus.store.expectations import declarations

        return self._store.run(discarded(declarations.remove.steps(name)))

    def status(self) -> Status:
        """The hosts, recipients and sources, and what is wrong with them (`.findings`)."""
        from dingbus.health import checks

        return checks.status(self._store)
