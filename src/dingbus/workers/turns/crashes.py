"""Codex has no heartbeat, and a session that only seems open would keep its agent from starting."""

from dingbus.model.recipient import Recipient
from dingbus.runtime import processes
from dingbus.store.agents import sessions
from dingbus.store.backend.store import Store


def close_crashed_sessions(store: Store, recipient: Recipient) -> None:
    for session_id, process in sessions.open_processes(store, recipient.key).items():
        if processes.has_ended(process):
            sessions.Session(store, recipient.key, session_id).bury(process)
