"""Choosing between the two ways to print a whole message: for a person, or for an agent."""

from collections.abc import Callable
from functools import cache, partial

from dingbus.agents.frames import frame
from dingbus.cli.render import messages, output
from dingbus.model.message import Message
from dingbus.store.backend.store import Store
from dingbus.store.recipients import directory


def printer() -> Callable[[Message], None]:
    """Mail, and anything addressed to an agent, is printed in its frame."""
    is_agent = cache(partial(_is_agent, Store.open()))

    def show(message: Message) -> None:
        if message.sender or is_agent(message.recipient):
            output.block(frame(message))
        else:
            messages.show_whole(message)

    return show


def _is_agent(store: Store, name: str) -> bool:
    return (directory.find(store, name) or {}).get("transport") in ("claude", "codex", "tmux")
