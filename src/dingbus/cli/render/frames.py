"""Choosing between the two ways to print a whole message: for a person, or for an agent."""

from collections.abc import Callable

from dingbus.agents.frames import frame
from dingbus.cli.render import messages, output
from dingbus.model.message import Message
from dingbus.store.backend.store import Store
from dingbus.store.recipients.directory import Directory


def printer() -> Callable[[Message], None]:
    """Mail, and anything addressed to an agent, is printed in its frame."""
    directory = Directory(Store.open())

    def show(message: Message) -> None:
        if message.sender or _is_agent(directory, message.recipient):
            output.block(frame(message))
        else:
            messages.show_whole(message)

    return show


def _is_agent(directory: Directory, name: str) -> bool:
    return (directory.find(name) or {}).get("transport") in ("claude", "codex", "tmux")
