"""Reading a message in a way that survives the reader's death."""

import os

from dingbus.model.message import Message
from dingbus.store.agents import sessions
from dingbus.store.backend.store import Store
from dingbus.store.inbox import changes

# What Claude Code and Codex tell the commands that they run.
_SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")


def read(store: Store, message_id: str) -> Message:
    """Mark it read: at once, or when the turn finishes if its own agent is the reader."""
    callers = filter(None, map(os.environ.get, _SESSION_VARIABLES))
    is_in_turn = any(sessions.add_to_turn(store, message_id, each) for each in callers)
    return changes.change(store, "review" if is_in_turn else "read", message_id)
