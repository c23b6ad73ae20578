"""A turn in a Codex thread. Codex keeps what is queued for a closed one until it is resumed."""

from dingbus.model import sentence
from dingbus.runtime import commands
from dingbus.store.agents import wakes
from dingbus.workers.ding import Ding, Failed

_SECONDS_TO_QUEUE = 300  # The time-out may be that of a started turn.


def deliver(ding: Ding) -> None:
    recipient = ding.recipient
    wake = wakes.go_ahead(ding.store, recipient.key)
    if wake is None:
        return
    thread = wake.session or recipient.codex
    text = sentence.announcing(wake.unread, recipient.name)
    try:
        finished = commands.run(
            ["codex", "queue", f"--thread={thread}", f"--message={text}"],
            env=commands.environment(ding.store, {}),
            timeout=min(recipient.timeout, _SECONDS_TO_QUEUE),
        )
    except FileNotFoundError:
        raise Failed("codex is not on the worker's PATH") from None
    if finished.status != 0:
        raise Failed(f"codex queue: {finished.describe()}: {finished.error_tail[-300:]}")
    wake.record()
