"""How messages and their histories look in a terminal."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache

from dingbus.cli.render import output, tables
from dingbus.model.frames import frame
from dingbus.model.message import Message, Trace, wait_in_words
from dingbus.model.text import shorten
from dingbus.model.times import format_age, from_millis
from dingbus.model.wake_policy import AGENT_TRANSPORTS, Wait
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory


def origin(message: Message) -> str:
    if message.sender:
        return f"mail from {message.sender}"
    return f"{message.kind} from {message.source}"


def show_table(listed: Iterable[Message], *, with_recipient: bool = False) -> None:
    now = datetime.now(UTC)
    rows = []
    for message in listed:
        to = f" to {message.recipient}" if with_recipient else ""
        about = [shorten(message.subject, 200) or "(no subject)"]
        about.append(f"{origin(message)}{to}, id {message.event_id}")
        seconds = (now - (message.appears_at or message.created_at)).total_seconds()
        age = f"in {format_age(-seconds)}" if message.state == "scheduled" else format_age(seconds)
        fate = f"result {message.result.status}" if message.result else message.delivery
        rows.append([message.id, [message.state, fate], age, about])
    tables.show(["ID", "STATE", "AGE", "MESSAGE"], rows, wrap=["MESSAGE"])


def one_line(message: Message) -> str:
    came_at = (message.state != "held" and message.appears_at) or message.created_at
    subject = shorten(message.subject, 200) or "(no subject)"
    about = f"{origin(message)} to {message.recipient}: {subject}"
    return f"{output.local_time(came_at)}  {message.id}  {message.state}  {about}"


def printer(store: Store) -> Callable[[Message], None]:
    """For whole messages. Mail, and anything addressed to an agent, is printed in its frame."""

    @cache
    def is_agent(name: str) -> bool:
        return (directory.find(store, name) or {}).get("transport") in AGENT_TRANSPORTS

    def show(message: Message) -> None:
        if message.sender or is_agent(message.recipient):
            output.block(frame(message))
            return
        _show_head(message)
        if message.body:
            output.line()
            output.body(message.text)
        if message.result and message.result.body:
            output.line()
            output.line("Result:")
            output.body(message.result.text)

    return show


def show_trace(trace: Trace) -> None:
    _show_head(trace.message)
    output.line()
    tables.show(
        ["TIME", "WHAT HAPPENED"],
        [[output.local_time(fact.at, "milliseconds"), fact.in_words] for fact in trace.history],
        wrap=["WHAT HAPPENED"],
    )
    if trace.waits_for:
        until = f", until {output.local_time(trace.waits_until)}" if trace.waits_until else ""
        output.line()
        output.line(f"Its DING waits for {wait_in_words(trace)}{until}.")


def waiting_for(wait: Wait) -> str:
    return f"waits for {wait.in_words}, until {output.local_time(from_millis(wait.until))}."


def _show_head(message: Message) -> None:
    output.fields(
        [
            ("Message", message.id),
            ("To", message.recipient),
            ("Kind", f"mail from {message.sender}" if message.sender else message.kind),
            ("Source", message.source),
            ("Event id", message.event_id),
            ("Stored", output.local_time(message.created_at)),
            ("Appears", message.appears_at and output.local_time(message.appears_at)),
            ("Group", message.group),
            ("Expires", message.expires_at and output.local_time(message.expires_at)),
            ("Priority", None if message.priority == "normal" else message.priority),
            ("Thread", None if message.thread == message.id else message.thread),
            ("State", f"{message.state}; delivery {message.delivery}"),
            ("Result", message.result and message.result.status),
            ("Subject", message.subject),
        ]
    )
